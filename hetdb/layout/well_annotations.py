"""Finds each well's role label, treatment and dose in the columns of a plate map or the cells."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from hetdb.errors import InputError, format_list, format_suggestions
from hetdb.layout.assay_keys import AssayKey
from hetdb.layout.control_labels import RoleLabel, is_missing_value, parse_role_label
from hetdb.layout.dose_columns import ColumnCounts, infer_dose_column, parse_dose_column
from hetdb.layout.doses import (
    Agent,
    Dose,
    split_treatment_and_dose,
)
from hetdb.layout.plate_maps import headers
from hetdb.layout.plate_maps.role_columns import (
    LabelsByValue,
    classify_column_values,
    parse_spelled_out_control,
    resolve_well_label,
)
from hetdb.layout.plate_maps.tables import MapRecord
from hetdb.layout.treatment_columns import detect_treatment_column, find_fallback_column
from hetdb.settings.layout import Layout

# A well's label, label text and role texts, and whether its treatment is only the name of a role.
type _ResolvedLabel = tuple[RoleLabel | None, str, tuple[str, ...], bool]
_CONTROL_ROLES = ("negative", "positive", "control")


@dataclass(slots=True)
class DesignWell:
    """A well of one design, which any number of plates may share."""

    design_index: int
    name: str
    values: MapRecord
    is_mapped: bool
    label: RoleLabel | None = None
    label_text: str = ""  # The text from which `label` was parsed.
    role_texts: tuple[str, ...] = ()
    treatment: str | None = None
    dose: Dose | None = None
    agents: tuple[Agent, ...] = ()  # What it received besides `treatment`.
    agent_columns: tuple[str, ...] = ()  # The map's columns for such agents.
    is_combination: bool = False  # Those columns give it an agent that other wells lack.
    assay: AssayKey | None = None
    is_blank: bool = False  # The map has annotation columns, and all are empty for this well.


@dataclass
class AnnotationColumns:
    """The columns from which roles, treatments and doses are read."""

    roles: list[str]
    treatment: str | None
    dose: str | None
    fallback_treatments: list[str]  # For the plates on which `treatment` is blank.

    def __str__(self) -> str:
        columns_by_category: dict[str, Sequence[str | None]] = {
            "roles": self.roles,
            "treatments": [self.treatment, *self.fallback_treatments],
            "doses": [self.dose],
        }
        return ", ".join(
            f"{category} from " + " and ".join(f'"{column}"' for column in columns)
            for category, columns in columns_by_category.items()
            if any(columns)
        )


def annotate_wells(
    wells: Sequence[DesignWell], layout_settings: Layout, location: str
) -> AnnotationColumns:
    """Set the label, treatment and dose of `wells` in place, and return the columns used.

    All `wells` come from one batch of files, which `location` names in error messages.
    """
    counts = count_column_values(wells)
    treatment_column = _select_column(
        layout_settings.treatment_column, counts, detect_treatment_column(counts)
    )
    fallback_columns = _assign_treatments(wells, treatment_column, counts)
    records, treatments = [well.values for well in wells], [well.treatment for well in wells]
    dose_column = _select_column(
        layout_settings.dose_column,
        counts,
        infer_dose_column(records, treatments, treatment_column or "", counts),
    )
    labels_by_column = _classify_role_columns(
        counts, layout_settings, [treatment_column, *fallback_columns]
    )
    _assign_doses(wells, dose_column, counts, location)
    _assign_labels(wells, labels_by_column, location)
    annotation_columns = [
        column for column in (*labels_by_column, treatment_column, dose_column) if column
    ]
    for well in wells if annotation_columns else ():
        has_annotation = (
            well.role_texts or well.label_text or well.treatment or (well.dose or [0])[0]
        )
        well.is_blank = not has_annotation and not (well.dose and not treatment_column)
    return AnnotationColumns(
        list(labels_by_column), treatment_column, dose_column, fallback_columns
    )


def count_column_values(wells: Sequence[DesignWell]) -> dict[str, Counter[str]]:
    """Return, for each column, the count of each value among the `wells` that have a record."""
    records = [well.values for well in wells if well.values]
    columns = dict.fromkeys(name for keys in dict.fromkeys(map(tuple, records)) for name in keys)
    return {name: Counter([values.get(name, "") for values in records]) for name in columns}


def check_layout_columns(layout_settings: Layout, available_columns: Sequence[str]) -> None:
    """Raise `InputError` if `layout_settings` names a column that is not in `available_columns`."""
    column_by_option = {
        f"--{category}-column": getattr(layout_settings, f"{category}_column")
        for category in ("role", "treatment", "dose")
    }
    for option, name in [
        *column_by_option.items(),
        *(("replicate_columns", column) for column in layout_settings.replicate_columns),
    ]:
        if name and not headers.resolve_column_name(name, available_columns):
            raise InputError(
                f'neither the plate map nor the cells have a column "{name}" ({option}). '
                + format_suggestions(name, available_columns)
            )


def _select_column(
    name: str | None, counts: Mapping[str, object], default: str | None
) -> str | None:
    """Return the column `name`, or `default` if this map lacks it; None if `name` is ""."""
    return None if name == "" else headers.resolve_column_name(name or "", counts) or default


def _assign_treatments(
    wells: Sequence[DesignWell], column: str | None, counts: ColumnCounts
) -> list[str]:
    """Set the treatment of `wells`; return the other columns that name some plates' treatments."""
    if column is None:
        return []
    solvent_column = next(iter(headers.match_headers(headers.SOLVENT, counts)), "")
    candidates = [name for name in headers.find_treatment_columns(counts) if name != column]
    fallback_columns: dict[str | None, None] = {}
    for _, group in groupby(wells, lambda well: well.design_index):
        design_wells = list(group)
        fallback = find_fallback_column([well.values for well in design_wells], column, candidates)
        fallback_columns[fallback] = None
        for well in design_wells:
            text = well.values.get(column, "")
            if fallback and is_missing_value(text):
                text = well.values.get(fallback, "")
            solvent_text = well.values.get(solvent_column, "")
            if is_missing_value(text) and parse_role_label(solvent_text) is RoleLabel.VEHICLE:
                text = solvent_text
            well.treatment = None if is_missing_value(text) else text
    return list(filter(None, fallback_columns))


def _classify_role_columns(
    counts: ColumnCounts, layout_settings: Layout, treatment_columns: Sequence[str | None]
) -> dict[str, LabelsByValue]:
    if layout_settings.role_column == "":
        return {}
    if column := headers.resolve_column_name(layout_settings.role_column or "", counts):
        return {column: classify_column_values(column, counts[column], is_role_column=True)}
    header_matches = [
        name
        for name in counts
        if headers.match_headers(headers.ROLE, [name])
        or parse_role_label(name) in (RoleLabel.NEGATIVE, RoleLabel.POSITIVE)
    ]
    labels_by_column = {
        name: classify_column_values(name, counts[name], is_role_column=True)
        for name in header_matches
    }
    # Role labels may also occur in the treatment column, or in the only column of a grid.
    fallback_columns = [
        *treatment_columns,
        detect_treatment_column(counts),
        *(counts if len(counts) == 1 else ()),
    ]
    for name in filter(None, fallback_columns):
        labels_by_column.setdefault(
            name, classify_column_values(name, counts[name], is_role_column=False)
        )
    # Whatever its header, a column is used if it spells out a control that no other column has.
    found_labels = {label for labels in labels_by_column.values() for label in labels.values()}
    for name in [name for name in counts if name not in labels_by_column]:
        if set(filter(None, map(parse_spelled_out_control, counts[name]))) - found_labels:
            labels_by_column[name] = classify_column_values(
                name, counts[name], is_role_column=False
            )
    return {
        name: labels_by_value
        for name, labels_by_value in labels_by_column.items()
        if labels_by_value
    }


def _assign_labels(
    wells: Sequence[DesignWell], labels_by_column: dict[str, LabelsByValue], location: str
) -> None:
    label_cache: dict[tuple[str | None, ...], _ResolvedLabel] = {}
    for well in wells:
        texts = [well.values.get(column, "") for column in labels_by_column]
        key = (well.treatment, *texts)
        if key not in label_cache:
            parsed_labels = [
                (labels_by_value.get(text), text)
                for labels_by_value, text in zip(labels_by_column.values(), texts, strict=True)
            ]
            label, label_text = resolve_well_label(
                parsed_labels, well.treatment, f"{location}, well {well.name}"
            )
            treatment_label = parse_role_label(well.treatment or "")
            is_role_name = (
                treatment_label in (RoleLabel.SAMPLE, RoleLabel.EMPTY)
                or (well.treatment or "").casefold() in _CONTROL_ROLES
            )
            label_cache[key] = (
                label,
                label_text,
                tuple(role_text for role_text in texts if not is_missing_value(role_text)),
                is_role_name,
            )
        well.label, well.label_text, well.role_texts, is_role_name = label_cache[key]
        if is_role_name:
            well.role_texts += (well.treatment or "",)
            well.treatment = None


def _assign_doses(
    wells: Sequence[DesignWell],
    column: str | None,
    counts: ColumnCounts,
    location: str,
) -> None:
    if column is None:
        split_labels = {
            text: split_treatment_and_dose(text)
            for text in {well.treatment for well in wells}
            if text
        }
        texts = [split_labels[well.treatment][1] if well.treatment else "" for well in wells]
        for well in wells:
            well.treatment = split_labels[well.treatment][0] if well.treatment else None
    else:
        texts = [well.values.get(column, "") for well in wells]
    records = [(well.name, well.values) for well in wells]
    doses = parse_dose_column(texts, records, column or "", counts, location)
    spellings = choose_spellings(well.treatment for well in wells if well.treatment)
    for well, dose in zip(wells, doses, strict=True):
        well.treatment, well.dose = well.treatment and spellings[well.treatment], dose
    _reconcile_dose_units(wells, location)


def choose_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each of `names` to the most frequent of the spellings that differ from it only in case.

    Names of one or two characters are unchanged, since "A" and "a" may be different codes.
    """
    spellings: dict[str, str] = {}
    counts = Counter(names)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spellings.setdefault(headers.fold_label(text), text)
    return {text: spellings[headers.fold_label(text)] if len(text) > 2 else text for text in counts}


def _reconcile_dose_units(wells: Sequence[DesignWell], location: str) -> None:
    """Raise if a treatment's doses have incompatible units; give its zero doses the same unit."""
    units_by_treatment: dict[str | None, set[str | None]] = defaultdict(set)
    for well in wells:
        if well.dose and well.dose.amount:
            units_by_treatment[well.treatment].add(well.dose.unit)
    for treatment, treatment_units in units_by_treatment.items():
        if len(treatment_units) > 1 and (treatment or None in treatment_units):
            unit_list = format_list(sorted(unit or "no unit" for unit in treatment_units))
            treatment_text = f' of "{treatment}"' if treatment else ""
            raise InputError(
                f"{location} gives doses{treatment_text} that cannot be brought to one unit "
                f"({unit_list}). Give each a unit of the same kind, or name the unit in the "
                "heading: Dose (µM)."
            )
    for well in wells:
        if (
            well.dose
            and not well.dose.amount
            and len(units_by_treatment.get(well.treatment, ())) == 1
        ):
            well.dose = Dose(0.0, next(iter(units_by_treatment[well.treatment])))
