"""Assigns wells to assays: by the user's columns and wells, by timepoint, or by default."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from hetdb.errors import InputError, format_list
from hetdb.layout.assay_columns import (
    ColumnValues,
    has_only_durations,
    is_time_column,
    match_candidate_headers,
    read_column_values,
)
from hetdb.layout.assay_keys import AssayKey
from hetdb.layout.plate_maps import headers
from hetdb.layout.roles import RoleResolver
from hetdb.settings import Settings
from hetdb.settings.assays import NO_ASSAYS
from hetdb.settings.qc import Qc

NAMED_WELLS = "wells"


@dataclass
class AssayDefinition:
    """How the wells were divided. `columns` name the `values` of each `AssayKey`."""

    columns: list[str] = field(default_factory=list)
    is_explicit: bool = False
    # The columns, besides the assay's, whose values replicates must share.
    replicate_columns: list[str] = field(default_factory=list)
    # Those of them that were added because their values share controls.
    shared_columns: list[str] = field(default_factory=list)


class AssayAssigner:
    """Sets the `assay` of the wells of `resolver`. All plates of a design share a timepoint."""

    def __init__(
        self, resolver: RoleResolver, settings: Settings, timepoints: Mapping[str, str]
    ) -> None:
        self._resolver, self._settings, self._wells = resolver, settings, resolver.wells
        self._timepoints = [
            timepoints.get(plates[0], "") if plates else "" for plates in resolver.plates_by_design
        ]
        self._loaded_indexes = [
            index
            for index, well in enumerate(self._wells)
            if resolver.plates_by_design[well.design_index]
        ]

    def assign_assays(self, annotation_columns: Collection[str]) -> AssayDefinition:
        """Set each well's assay. `annotation_columns` give roles, treatments or doses instead."""
        layout = self._settings.layout
        candidates = self._read_candidates(annotation_columns)
        selected: dict[str, ColumnValues] = {}
        is_explicit = layout.assay_columns == NO_ASSAYS
        if not is_explicit:
            selected = self._read_explicit_columns()
            is_explicit = bool(selected or layout.assay_columns)
        if not is_explicit:
            selected = self._detect_columns(candidates)
        self._set_assays(list(selected.values()))
        self._check_unique_names()
        replicate_columns = [
            name
            for name in layout.replicate_columns
            if not headers.resolve_column_name(name, selected)
        ]
        shared_columns = [
            name
            for name, values in candidates.items()
            if name not in layout.replicate_columns and self._varies_among_replicates(values)
        ]
        return AssayDefinition(
            list(selected), is_explicit, [*replicate_columns, *shared_columns], shared_columns
        )

    def _read_candidates(self, annotation_columns: Collection[str]) -> dict[str, ColumnValues]:
        columns = set(self._resolver.list_columns()) - set(annotation_columns)
        names: list[str] = []
        for name in (*self._settings.layout.replicate_columns, *match_candidate_headers(columns)):
            if not headers.resolve_column_name(name, names):
                names.append(name)
        candidates = {name: read_column_values(self._wells, name) for name in names}
        return {
            name: values
            for name, values in candidates.items()
            if not is_time_column(name) or has_only_durations(values)
        }

    def _read_explicit_columns(self) -> dict[str, ColumnValues]:
        columns: dict[str, ColumnValues] = {}
        if any(assay.wells for assay in self._settings.assays.values()):
            columns[NAMED_WELLS] = self._select_named_wells()
        for name in filter(None, self._settings.layout.assay_columns):
            values = read_column_values(self._wells, name)
            if any(values[index] for index in self._loaded_indexes):
                columns[name] = values
            elif not (is_time_column(name) and any(self._timepoints)):
                raise InputError(
                    f'no loaded well has a value in "{name}" (--assay-column), in '
                    f"{self._resolver.location} or in the cells."
                )
        return columns

    def _select_named_wells(self) -> ColumnValues:
        names: ColumnValues = [None] * len(self._wells)
        for name, assay in self._settings.assays.items():
            if not assay.wells:
                continue
            for index in sorted(self._resolver.select_wells(assay.wells, f"--assay {name}")):
                if names[index]:
                    raise InputError(
                        f"the assays {names[index]} and {name} (--assay) both select the well "
                        f"{self._wells[index].name}. A well can be in only one assay."
                    )
                names[index] = name
        return names

    def _detect_columns(self, candidates: Mapping[str, ColumnValues]) -> dict[str, ColumnValues]:
        """Return the `candidates` that divide the wells into groups with their own controls.

        One column can make the controls of another unambiguous, so each is tried repeatedly.
        """
        selected: dict[str, ColumnValues] = {}
        while name := next(
            (
                name
                for name, values in candidates.items()
                if name not in selected and self._is_dividing(list(selected.values()), values)
            ),
            None,
        ):
            selected[name] = candidates[name]
        return {name: values for name, values in candidates.items() if name in selected}

    def _is_dividing(self, selected: Sequence[ColumnValues], candidate: ColumnValues) -> bool:
        """Return whether `candidate` subdivides the assays that the `selected` columns give."""
        self._set_assays([*selected, candidate])
        keys = {well.assay for well in self._wells if well.assay}
        if len(keys) == len({(key.values[:-1], key.timepoint) for key in keys}):
            return False
        roles_by_group: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for roles in self._resolve_tentative_roles():
            for well, role in zip(self._wells, roles, strict=True):
                if well.assay and role != "empty" and (role != "sample" or not well.is_blank):
                    roles_by_group[well.assay.values].add(role)
        if not all("negative" in roles for roles in roles_by_group.values()):
            return False
        # If only one value has other wells, the column only distinguishes kinds of control.
        groups = [group for group, roles in roles_by_group.items() if roles != {"negative"}]
        groups = groups or list(roles_by_group)
        return len(groups) > len({group[:-1] for group in groups})

    def _resolve_tentative_roles(self) -> Iterator[list[str]]:
        """Yield the roles under each pair of selectors in the settings that selects any wells."""
        settings = self._settings
        scopes: list[Qc] = [*map(settings.resolve_readout, settings.readouts)] or [settings]
        pairs = {(scope.negative, scope.positive) for scope in scopes}
        pairs |= {(assay.negative, None) for assay in settings.assays.values() if assay.negative}
        for negative, positive in pairs:
            with suppress(InputError):  # The final resolution reports it.
                yield self._resolver.resolve_roles(negative, positive, strict=False)

    def _varies_among_replicates(self, values: ColumnValues) -> bool:
        """Return whether sample wells of one assay, treatment and dose differ in `values`."""
        indexes_by_condition: dict[object, list[int]] = defaultdict(list)
        for index in self._loaded_indexes:
            well = self._wells[index]
            condition = (well.treatment, well.dose) if well.treatment else well.name
            if well.treatment or well.is_mapped:
                indexes_by_condition[well.assay, condition].append(index)
        varying = [
            indexes
            for indexes in indexes_by_condition.values()
            if len({values[index] for index in indexes}) > 1
        ]
        return bool(varying) and any(
            len({values[index] for index in indexes if roles[index] == "sample"}) > 1
            for roles in self._resolve_tentative_roles()
            for indexes in varying
        )

    def _set_assays(self, columns: Sequence[ColumnValues]) -> None:
        for index in self._loaded_indexes:
            well = self._wells[index]
            values = tuple(text for column in columns if (text := column[index]))
            key = AssayKey(values, self._timepoints[well.design_index])
            well.assay = key if len(values) == len(columns) and key.parts else None

    def _check_unique_names(self) -> None:
        keys_by_name: dict[str, list[AssayKey]] = defaultdict(list)
        for key in sorted({well.assay for well in self._wells if well.assay}):
            keys_by_name[key.name].append(key)
        for name, keys in keys_by_name.items():
            if len(keys) > 1:
                values = format_list(" + ".join(key.parts) for key in keys)
                raise InputError(
                    f'the assays {values} would all be named "{name}". Remove the commas from '
                    "their values."
                )
