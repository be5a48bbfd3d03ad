"""Resolves the roles of wells whose assays may each select their own controls."""

from collections import defaultdict
from collections.abc import Sequence

from hetdb.layout.assay_keys import AssayKey
from hetdb.layout.roles import RoleResolver
from hetdb.settings import Settings
from hetdb.settings.qc import Qc

type _Selectors = tuple[str | None, str | None]


class AssayRoleResolver:
    """Resolves roles with `resolver`, whose wells already have their assays."""

    def __init__(self, resolver: RoleResolver, settings: Settings) -> None:
        self._resolver, self._settings = resolver, settings
        self._assays = sorted({well.assay for well in resolver.wells if well.assay})
        self._roles: dict[object, list[str]] = {}

    def list_selectors(self, measurement: str | None) -> tuple[_Selectors, ...]:
        """Return the selectors of `measurement`, or of the screen, for each assay or for all."""
        settings = self._settings
        base: Qc = settings if measurement is None else settings.resolve_readout(measurement)
        scopes = [
            settings.apply_assay_overrides(base, measurement, assay.name, assay.parts)
            for assay in self._assays
        ]
        return tuple((scope.negative, scope.positive) for scope in scopes or [base])

    def resolve_roles(self, measurement: str | None, *, strict: bool) -> list[str]:
        """Return each well's role. Equal selectors give the same list object."""
        key = self.list_selectors(measurement), strict
        if key not in self._roles:
            self._roles[key] = self._resolve_by_selectors(*key)
        return self._roles[key]

    def _resolve_by_selectors(self, selectors: Sequence[_Selectors], strict: bool) -> list[str]:
        resolver = self._resolver
        if len(set(selectors)) == 1:
            return resolver.resolve_roles(*selectors[0], strict)
        by_assay: dict[AssayKey | None, _Selectors] = dict(
            zip(self._assays, selectors, strict=True)
        )
        indexes_by_selectors: dict[_Selectors, list[int]] = defaultdict(list)
        for index, well in enumerate(resolver.wells):
            indexes_by_selectors[by_assay.get(well.assay, selectors[0])].append(index)
        roles = [""] * len(resolver.wells)
        for pair, indexes in indexes_by_selectors.items():
            wells = [resolver.wells[index] for index in indexes]
            name = next(well.assay.name for well in wells if well.assay)
            location = f"the assay {name} in {resolver.location}"
            subset_roles = RoleResolver(wells, resolver.plates_by_design, location).resolve_roles(
                *pair, strict
            )
            for index, role in zip(indexes, subset_roles, strict=True):
                roles[index] = role
        return roles
