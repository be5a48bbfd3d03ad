"""Decides which wells are replicates of each other, and names their groups.

A group is identified by its `ReplicateKey`. Its name is a label for display and joins, and is never
parsed: queries read the parts from the table `replicate_groups`.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from hetdb.layout.assay_keys import AssayKey
from hetdb.layout.doses import Agent, Dose
from hetdb.layout.map_storage import PlateDesign
from hetdb.layout.plate_maps import headers
from hetdb.layout.well_annotations import DesignWell


class ReplicateContext(NamedTuple):
    """What replicates share besides treatment and dose. Each context has its own curves."""

    column_values: tuple[tuple[str, str], ...]  # (column, value) for each of replicate_columns.
    # What the plate's name adds to its barcode, such as "z2", without the timepoint of `assay`.
    variant: str
    assay: AssayKey
    agents: tuple[Agent, ...] = ()  # Those besides the treatment, which the controls lack.

    @property
    def plate_suffix(self) -> str:
        return f"{self.assay.timepoint} {self.variant}".strip()

    @property
    def parts(self) -> list[str]:
        values = (value for _, value in self.column_values)
        agents = " ".join(f"+ {agent}" for agent in self.agents)
        return [
            *filter(None, [agents]),
            *self.assay.values,
            *values,
            *filter(None, [self.plate_suffix]),
        ]

    @property
    def control_context(self) -> ReplicateContext:
        return self._replace(agents=())

    @property
    def shared_parts(self) -> list[str]:
        """The parts that wells of other assays can have too."""
        return self._replace(assay=AssayKey(())).parts


class ReplicateKey(NamedTuple):
    """Wells with equal keys are replicates. A key has a `treatment` or else a `map_position`."""

    treatment: str | None
    dose: Dose | None
    map_position: tuple[str, str] | None  # The well, and the hash of its plate map.
    context: ReplicateContext


class ReplicateGroup(NamedTuple):
    """A row of `replicate_groups`."""

    replicate_group: str
    treatment: str | None
    dose: float | None
    dose_unit: str | None
    plate_suffix: str
    context: str
    assay: str | None
    shared_context: str
    control_context: str
    zero_dose_group: str | None
    second_agent: str | None
    second_dose: float | None
    second_dose_unit: str | None


class ReplicateKeyBuilder:
    """Builds the keys of the wells of `designs`, which `replicate_columns` subdivide."""

    def __init__(self, designs: Sequence[PlateDesign], replicate_columns: Sequence[str]) -> None:
        self._designs, self._replicate_columns = designs, replicate_columns
        self._map_hashes: dict[int, str] = {}

    def build_key(self, well: DesignWell, plate_suffix: str) -> ReplicateKey | None:
        """Return the key of `well`, or None if it has no treatment and is in no plate map."""
        column_values = tuple(
            (name, well.values.get(headers.resolve_column_name(name, well.values) or "", ""))
            for name in self._replicate_columns
        )
        assay = well.assay or AssayKey(())
        variant = f" {plate_suffix} ".replace(f" {assay.timepoint} ", " ").strip()
        context = ReplicateContext(column_values, variant, assay, well.agents)
        if well.treatment:
            dose = well.dose and well.dose.round_amount()
            return ReplicateKey(well.treatment, dose, None, context)
        if not well.is_mapped:
            return None
        design = self._designs[well.design_index]
        if id(design.wells) not in self._map_hashes:
            self._map_hashes[id(design.wells)] = _hash_design(design)
        return ReplicateKey(None, None, (well.name, self._map_hashes[id(design.wells)]), context)


def name_replicate_groups(keys: Iterable[ReplicateKey]) -> dict[ReplicateKey, ReplicateGroup]:
    """Return the group of each key, named like "stattic at 10 µM, HeLa, t2"."""
    distinct_keys = set(keys)
    contexts = {key.context for key in distinct_keys}
    contexts |= {context.control_context for context in contexts}
    context_names = _make_names_unique({context: ", ".join(context.parts) for context in contexts})
    group_names = _make_names_unique(
        {key: _format_group_name(key, context_names[key.context]) for key in distinct_keys}
    )
    return {
        key: ReplicateGroup(
            name,
            key.treatment,
            key.dose.amount if key.dose else None,
            key.dose.unit if key.dose else None,
            key.context.plate_suffix,
            context_names[key.context],
            key.context.assay.name or None,
            ", ".join(key.context.shared_parts),
            context_names[key.context.control_context],
            group_names.get(_build_zero_dose_key(key)) if key.context.agents else None,
            *_describe_second_agent(key.context.agents),
        )
        for key, name in group_names.items()
    }


def _build_zero_dose_key(key: ReplicateKey) -> ReplicateKey:
    """Return the key of the wells that have the further agents of `key`, but not its treatment."""
    (name, dose), *other_agents = key.context.agents
    return ReplicateKey(name, dose, None, key.context._replace(agents=tuple(other_agents)))


def _describe_second_agent(agents: Sequence[Agent]) -> tuple[str | None, float | None, str | None]:
    name, dose = agents[0] if agents else (None, None)
    return name, dose.amount if dose else None, dose.unit if dose else None


def _format_group_name(key: ReplicateKey, context_name: str) -> str:
    name = key.treatment or " of map ".join(key.map_position or ())
    if key.dose:
        name += f" at {key.dose}"
    separator = " " if key.context.agents else ", "
    return f"{name}{separator}{context_name}" if key.context.parts else name


def _make_names_unique[Key](names: Mapping[Key, str]) -> dict[Key, str]:
    """Return `names` with " (2)", " (3)" and so on appended to the repeats of a name.

    Treatment "a, b" in cell line "c" and treatment "a" in cell line "b, c" are both "a, b, c".
    """
    unique_names, used_names = dict(names), set(names.values())
    if len(used_names) == len(names):
        return unique_names
    seen_names: set[str] = set()
    for key in sorted(names, key=repr):
        if names[key] in seen_names:
            candidates = (f"{names[key]} ({number})" for number in count(2))
            unique_names[key] = next(name for name in candidates if name not in used_names)
            used_names.add(unique_names[key])
        seen_names.add(names[key])
    return unique_names


def _hash_design(design: PlateDesign) -> str:
    """Return a hash of the design's wells that ignores date columns."""
    columns = sorted({column for record in design.wells.values() for column in record})
    date_columns = headers.match_headers(headers.DATE, columns)
    columns = [column for column in columns if column not in date_columns]
    content = [
        (well, [record.get(column, "") for column in columns])
        for well, record in sorted(design.wells.items())
    ]
    return hashlib.sha256(repr(content).encode()).hexdigest()[:8]
