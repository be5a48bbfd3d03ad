"""Assigns each well's role, from the user's control selectors and the recognised labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from hetdb.errors import (
    InputError,
    find_closest_matches,
    format_count,
    format_list,
    format_suggestions,
)
from hetdb.layout.assay_keys import AssayKey
from hetdb.layout.control_labels import RoleLabel, is_inert_treatment, parse_vehicle
from hetdb.layout.doses import is_dose, parse_decimal, parse_dose
from hetdb.layout.plate_maps import headers
from hetdb.layout.well_annotations import DesignWell, count_column_values
from hetdb.readers.wells import parse_wells

type WellIndexes = set[int]  # Indexes into `RoleResolver.wells`.
_ROLE_BY_LABEL = {None: "sample", RoleLabel.SAMPLE: "sample", RoleLabel.EMPTY: "empty"}


class RoleResolver:
    """Selects controls among the `wells` of all designs. `location` names the maps in errors."""

    def __init__(
        self, wells: Sequence[DesignWell], plates_by_design: Sequence[Sequence[str]], location: str
    ) -> None:
        self.wells, self.plates_by_design, self.location = wells, plates_by_design, location

    def resolve_roles(self, negative: str | None, positive: str | None, strict: bool) -> list[str]:
        """Return each well's role. The selectors `negative` and `positive` override labels.

        If labels are ambiguous, raise `InputError` if `strict`, and otherwise use none of them.
        """
        explicit_controls = {
            role: self._resolve_selector(selector.strip(), f"--{role}")
            for role, selector in (("negative", negative), ("positive", positive))
            if selector is not None
        }
        if len(explicit_controls) == 2 and (
            overlap := set.intersection(*explicit_controls.values())
        ):
            well_list = format_list(sorted({self.wells[index].name for index in overlap}))
            raise InputError(
                f"--negative and --positive both select {well_list}. Narrow one of them."
            )
        reserved_indexes = set().union(*explicit_controls.values())
        indexes_by_role = {
            "positive": self._select_by_role_label(RoleLabel.POSITIVE) - reserved_indexes,
            "negative": set()
            if "negative" in explicit_controls
            else self._detect_negative_controls(reserved_indexes, strict),
        } | explicit_controls
        if strict and len(explicit_controls) < 2:
            self._check_ambiguous_extremes(indexes_by_role, explicit_controls)
        roles = [_ROLE_BY_LABEL.get(well.label, "control") for well in self.wells]
        for role, indexes in indexes_by_role.items():
            for index in indexes:
                roles[index] = role
        return roles

    def select_wells(self, selector: str, option: str) -> WellIndexes:
        """Return the wells that `selector` gives, or raise an `InputError` that names `option`."""
        return self._resolve_selector(selector.strip(), option)

    def _select_by_role_label(self, label: RoleLabel) -> WellIndexes:
        return {index for index, well in enumerate(self.wells) if well.label is label}

    def _detect_negative_controls(self, reserved_indexes: WellIndexes, strict: bool) -> WellIndexes:
        """Return wells labelled negative and, where a plate's assay has none, its vehicle wells."""
        selected = self._select_by_role_label(RoleLabel.NEGATIVE) - reserved_indexes

        def get_scope(index: int) -> tuple[int, AssayKey]:
            return self.wells[index].design_index, self.wells[index].assay or AssayKey(())

        resolved_scopes = set(map(get_scope, selected))
        vehicles_by_scope: dict[tuple[int, AssayKey], WellIndexes] = defaultdict(set)
        for index in self._select_by_role_label(RoleLabel.VEHICLE) - reserved_indexes:
            if get_scope(index) not in resolved_scopes:
                vehicles_by_scope[get_scope(index)].add(index)
        for (design, _), indexes in sorted(vehicles_by_scope.items()):
            label_texts = sorted({self.wells[index].label_text for index in indexes})
            if len(set(map(parse_vehicle, label_texts))) == 1:
                if not (stimuli := self._list_stimulus_conditions(indexes)):
                    selected |= indexes
                elif strict and self.plates_by_design[design]:
                    raise InputError(
                        f'{self.location} has "{label_texts[0]}" wells with '
                        f"{_format_quoted_list(stimuli)}, and each could be the negative control. "
                        f'Choose one, as in --negative "treatment={label_texts[0]} & '
                        f'{stimuli[-1]}", and any other with --positive.'
                    )
            elif strict and self.plates_by_design[design]:
                raise InputError(
                    f"{self.location} has {_format_quoted_list(label_texts)}, and each could be "
                    f'the negative control. Choose one, as in --negative "{label_texts[0]}", or '
                    "several with commas between."
                )
        return selected

    def _list_stimulus_conditions(self, indexes: WellIndexes) -> list[str]:
        """Return COLUMN=VALUE for each value of the first stimulus or agent column that varies."""
        rows = [self.wells[index].values for index in sorted(indexes)]
        stimulus_columns = headers.match_headers(headers.STIMULUS, rows[0])
        for column in stimulus_columns + headers.match_headers(headers.AGENT, rows[0]):
            if column in self.wells[min(indexes)].agent_columns:  # Its dose is zero in these wells.
                continue
            texts = (row.get(column, "") for row in rows)
            distinct_values = {
                "" if is_inert_treatment(text) else _to_comparison_key(text): text for text in texts
            }
            # Several non-targeting guides have different names, but are one control.
            if len(distinct_values) > 1 and (column in stimulus_columns or "" in distinct_values):
                # The likeliest control comes last: with the stimulus, or without the agent.
                ordered = sorted(
                    distinct_values.values(),
                    key=lambda value: is_inert_treatment(value) != (column in stimulus_columns),
                )
                return [f"{column}={text}" for text in ordered]
        return []

    def _check_ambiguous_extremes(
        self, indexes_by_role: dict[str, WellIndexes], explicit_controls: Iterable[str]
    ) -> None:
        """Raise if a control is missing and wells with a label such as "high" could be it.

        Otherwise a weakly induced plate would pass, checked on its background control alone.
        """
        missing_roles = [
            role
            for role, indexes in indexes_by_role.items()
            if not indexes and role not in explicit_controls
        ]
        extreme_indexes = self._select_by_role_label(RoleLabel.EXTREME).difference(
            *indexes_by_role.values()
        )
        if missing_roles and (
            label_texts := sorted({self.wells[index].label_text for index in extreme_indexes})
        ):
            options = " and ".join(f"--{role}" for role in sorted(missing_roles))
            raise InputError(
                f"{self.location} has {_format_quoted_list(label_texts)}, which does not say "
                "whether a control is the untreated one or the positive one. "
                f"Select the wells with {options}."
            )

    def _resolve_selector(self, selector: str, option: str) -> WellIndexes:
        if selected := self._match_selector(selector, option):
            return selected
        if selector.casefold() == "none":
            return set()
        parts = [part.strip() for part in selector.split(",") if part.strip()]
        if len(parts) > 1:
            return set().union(*(self._resolve_selector(part, option) for part in parts))
        raise InputError(self._format_no_match_error(selector, option))

    def _match_selector(self, selector: str, option: str) -> WellIndexes:
        if conditions := parse_column_conditions(selector):
            matches = [self._select_by_column(column, value) for column, value in conditions]
            if selected := set.intersection(*matches):
                names_wells = any(column.casefold() == "well" for column, _ in conditions)
                return selected if names_wells else self._drop_combinations(selected, option)
        by_label = self._drop_combinations(self._select_by_label_text(selector, option), option)
        well_names = set(parse_wells(selector) or ())
        by_position = {index for index, well in enumerate(self.wells) if well.name in well_names}
        if by_label and by_position and by_label != by_position:
            raise InputError(
                f'"{selector}" ({option}) is both a well and a label in {self.location}. '
                f"Write well={selector} or COLUMN={selector}."
            )
        return by_label or by_position

    def _drop_combinations(self, indexes: WellIndexes, option: str) -> WellIndexes:
        """Return a control's `indexes` without combinations, unless a plate has only those."""
        if option not in ("--negative", "--positive"):
            return indexes
        plain_indexes = {index for index in indexes if not self.wells[index].is_combination}
        designs = {self.wells[index].design_index for index in plain_indexes}
        return plain_indexes | {
            index for index in indexes if self.wells[index].design_index not in designs
        }

    def _select_by_value(
        self, get_values: Callable[[DesignWell], Iterable[object]], text: str
    ) -> WellIndexes:
        target = _to_comparison_key(text)
        is_match = cache(
            lambda value: value is not None and _to_comparison_key(str(value)) == target
        )
        return {
            index for index, well in enumerate(self.wells) if any(map(is_match, get_values(well)))
        }

    def _select_by_label_text(self, text: str, option: str) -> WellIndexes:
        """Match `text` against roles, or else treatments, well names or other columns.

        Roles come first because a library may contain the control's gene as a sample.
        """
        for get_values in (
            lambda well: well.role_texts,
            lambda well: [well.treatment],
            lambda well: [] if parse_wells(text) else [well.name],
        ):
            if selected := self._select_by_value(get_values, text):
                return selected
        counts, target = count_column_values(self.wells), _to_comparison_key(text)
        columns = [
            column
            for column, values in counts.items()
            if target in map(_to_comparison_key, values)
            and not headers.match_headers(headers.SOLVENT, [column])
        ]
        matches = [self._select_by_column(column, text) for column in columns]
        if any(selected != matches[0] for selected in matches):
            raise InputError(
                f'"{text}" ({option}) is in the columns {_format_quoted_list(columns)} of '
                f'{self.location}. Choose one, as in {option} "{columns[0]}={text}".'
            )
        return matches[0] if matches else set()

    def _select_by_column(self, name: str, value: str) -> WellIndexes:
        column = headers.resolve_column_name(name, self.list_columns())
        builtin_getters: dict[str, Callable[[DesignWell], Iterable[object]]] = {
            "treatment": lambda well: [well.treatment],
            "dose": lambda well: [well.dose and well.dose.amount],
            "plate": lambda well: self.plates_by_design[well.design_index],
            "well": lambda well: [well.name],
        }
        if name.casefold() == "well" and (well_names := set(parse_wells(value) or ())):
            return {index for index, well in enumerate(self.wells) if well.name in well_names}
        is_dose_column = bool(headers.match_headers(headers.DOSE, [name]))
        if is_dose_column and is_dose(value) and parse_decimal(value, ".") is None:
            dose = parse_dose(value)  # Its unit may differ from the map's.
            return {index for index, well in enumerate(self.wells) if well.dose == dose}
        column_matches = (
            self._select_by_value(lambda well: [well.values.get(column)], value)
            if column
            else set()
        )
        return column_matches or self._select_by_value(
            builtin_getters.get(name.casefold(), lambda _: []), value
        )

    def list_columns(self) -> list[str]:
        """Return the columns that any well has."""
        column_sets = dict.fromkeys(tuple(well.values) for well in self.wells)
        return list(dict.fromkeys(column for columns in column_sets for column in columns))

    def _format_no_match_error(self, text: str, option: str) -> str:
        counts = count_column_values(self.wells)
        # Report first a condition that matches no well on its own.
        conditions = sorted(
            parse_column_conditions(text), key=lambda pair: bool(self._select_by_column(*pair))
        )
        for name, value in conditions:
            if name.casefold() == "dose" and not headers.resolve_column_name(name, counts):
                doses = (well.dose for well in self.wells if well.dose)
                counts[name] = Counter(
                    f"{dose.amount:g} {dose.unit or ''}".strip() for dose in doses
                )
            if column := headers.resolve_column_name(name, counts):
                value_summary = _format_nearest_values(counts[column], value) or "nothing"
                cause = f"{self.location} has no well with {text} ({option})."
                return f'{cause}\nIts "{column}" column holds: {value_summary}.'
            if name.casefold() not in ("treatment", "dose", "plate", "well"):
                suggestions = format_suggestions(name, counts)
                return f'{self.location} has no column "{name}" ({option}). {suggestions}'
        if parse_wells(text):
            return f"no well in {text} ({option}) has cells or is in a plate map."
        label_counts = Counter(
            label_text
            for well in self.wells
            for label_text in {*well.role_texts, well.treatment or ""}
        )
        if not any(label_counts):
            for values in counts.values():
                label_counts.update(values)
        if not any(label_counts):
            well_names = sorted({well.name for well in self.wells})
            return (
                f'no well is labelled "{text}" ({option}), as there is no plate map. Give one '
                "with --layout, or name COLUMN=VALUE or wells (A01:P02). "
                f"The wells are {format_list(well_names)}."
            )
        cause = f'{self.location} has no well labelled "{text}" ({option}).'
        return f"{cause}\nIts labels are: {_format_nearest_values(label_counts, text)}."


def parse_column_conditions(text: str) -> list[tuple[str, str]]:
    """Return the (column, value) pairs in "COLUMN=VALUE & COLUMN=VALUE", or [] for other text."""
    parts = [part.partition("=") for part in re.split(r"&(?=[^&=]+=)", text)]
    if not all(column.strip() and separator for column, separator, _ in parts):
        return []
    return [(column.strip(), value.strip()) for column, _, value in parts]


def _to_comparison_key(text: str) -> object:
    number = parse_decimal(text, None)
    return " ".join(headers.fold_label(text).split()) if number is None else number


def _format_quoted_list(texts: Iterable[str]) -> str:
    return format_list(f'"{text}"' for text in texts)


def _format_nearest_values(counts: Counter[str], target: str) -> str:
    nearest_values = find_closest_matches(target, filter(None, counts), max_count=8)
    summary = ", ".join(f"{text} ({format_count(counts[text], 'well')})" for text in nearest_values)
    omitted_count = sum(map(bool, counts)) - len(nearest_values)
    return summary + (f" and {omitted_count:,} more" if omitted_count else "")
