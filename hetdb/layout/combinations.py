"""Finds the agents that wells received besides their treatment, as in a combination screen."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hetdb.errors import format_count, format_list
from hetdb.layout.control_labels import RoleLabel, is_inert_treatment, is_missing_value
from hetdb.layout.dose_columns import (
    ColumnCounts,
    detect_dose_column,
    find_varying_concentrations,
    has_variation,
    parse_dose_column,
)
from hetdb.layout.doses import Agent, is_dose, split_treatment_and_dose
from hetdb.layout.notes import LayoutNote
from hetdb.layout.plate_maps import headers
from hetdb.layout.plate_maps.transfers import DILUENT
from hetdb.layout.well_annotations import (
    AnnotationColumns,
    DesignWell,
    choose_spellings,
    count_column_values,
)
from hetdb.settings.layout import Layout

_NO_AGENT = re.compile(r"(?i)no|false|0|empty|blank")
_CONTROL_LABELS = (RoleLabel.NEGATIVE, RoleLabel.POSITIVE, RoleLabel.CONTROL)


class AgentColumns(NamedTuple):
    """The columns of one further agent; "" if absent. Without `name`, `dose` is also its name."""

    name: str
    dose: str


def assign_agents(
    wells: Sequence[DesignWell], selected: AnnotationColumns, layout_settings: Layout, location: str
) -> list[LayoutNote]:
    """Set the `agents` of the annotated `wells` of one map, and return notes on how.

    Columns that `layout_settings` names for assays or replicates are not read as agents.
    """
    if not selected.treatment:  # Each position is then its own replicate group.
        return []
    counts = count_column_values(wells)
    reserved = {
        headers.resolve_column_name(name, counts)
        for name in (*layout_settings.replicate_columns, *layout_settings.assay_columns)
    } | {selected.treatment, selected.dose, *selected.fallback_treatments}
    notes: list[LayoutNote] = []
    agent_columns: tuple[str, ...] = ()
    for columns in _find_agent_columns(counts, headers.get_agent_key(selected.treatment)):
        if reserved.isdisjoint(columns):
            reserved.update(filter(None, columns))
            agent_columns += columns
            if _append_agents(wells, columns, counts, location):
                column_list = " and ".join(f'"{name}"' for name in columns if name)
                notes.append(LayoutNote(f"{location}: a second agent from {column_list}"))
    notes += _separate_controls(wells, location)
    for well in wells if agent_columns else ():
        well.agent_columns = agent_columns
    if layout_settings.dose_column != "":
        unused_counts = {name: values for name, values in counts.items() if name not in reserved}
        notes += _separate_other_concentrations(wells, unused_counts, location)
    return notes


def _find_agent_columns(counts: ColumnCounts, treatment_key: str) -> Iterator[AgentColumns]:
    name_columns = headers.match_headers(headers.AGENT_NAME, counts)
    dose_columns = headers.match_headers(headers.AGENT_DOSE, counts)
    keys = set(map(headers.get_agent_key, [*name_columns, *dose_columns])) - {treatment_key}
    doses = {key: detect_dose_column(counts, key) or "" for key in keys}
    names = {headers.get_agent_key(name): name for name in reversed(name_columns)}
    # A repeated "compound, dose" pair of headers is numbered by position: "compound_4", "dose_5".
    for key in sorted(keys & names.keys()):
        next_key = str(int(key) + 1) if key.isdecimal() else ""
        if not doses[key] and doses.get(next_key) and next_key not in names:
            doses[key] = doses.pop(next_key)
    for key in sorted(doses):
        name, dose = names.get(key, ""), doses[key]
        if name and not dose and _holds_doses(counts, name):
            name, dose = "", name
        if name or dose:
            yield AgentColumns(name, dose)


def _holds_doses(counts: ColumnCounts, column: str) -> bool:
    """Return whether `column`, such as "Drug B (µM)", has doses instead of names or identifiers."""
    texts = [text for text in counts[column] if not is_missing_value(text)]
    has_unit = headers.strip_header_unit(column) != headers.normalize_header(column)
    return all(map(is_dose, texts)) and (has_unit or "0" in texts)


def _append_agents(
    wells: Sequence[DesignWell], columns: AgentColumns, counts: ColumnCounts, location: str
) -> bool:
    """Append the agent in `columns` to each of `wells` that has one; return whether any has."""
    labels = [well.values.get(columns.name, "") for well in wells]
    split_labels = {
        label: (label, "") if columns.dose else split_treatment_and_dose(label)
        for label in set(labels)
    }
    names = [split_labels[label][0] for label in labels]
    texts = [
        well.values.get(columns.dose, split_labels[label][1])
        for well, label in zip(wells, labels, strict=True)
    ]
    records = [(well.name, well.values) for well in wells]
    doses = parse_dose_column(texts, records, columns.dose, counts, location)
    spellings = choose_spellings(names)
    has_agents = False
    for well, name, dose in zip(wells, names, doses, strict=True):
        if is_missing_value(name):
            is_present = bool(dose and dose.amount)
        else:
            is_inert = (
                is_inert_treatment(name) or DILUENT.fullmatch(name) or _NO_AGENT.fullmatch(name)
            )
            is_present = not is_inert and (dose is None or dose.amount > 0)
        if is_present and well.label is not RoleLabel.EMPTY:
            well.agents += (
                Agent(
                    columns.dose if is_missing_value(name) else spellings[name],
                    dose and dose.round_amount(),
                ),
            )
            has_agents = True
    return has_agents


def _separate_controls(wells: Sequence[DesignWell], location: str) -> Iterator[LayoutNote]:
    """Make samples of controls with a further agent, which becomes a vehicle well's treatment.

    A well that the map labels as a control remains one, unless its plate also has that control
    without the agent.
    """
    agent_sets = {well.agents for well in wells if well.agents or well.treatment or well.label_text}
    if not any(agent_sets):
        return
    if len(agent_sets) == 1:
        agent_list = format_list(map(str, agent_sets.pop()))
        yield LayoutNote(f"{location}: every well has {agent_list}, so the controls have it too")
        return
    plain_controls = {
        (well.design_index, well.label, well.treatment) for well in wells if not well.agents
    }
    demoted_count = 0
    for well in filter(lambda well: well.agents, wells):
        well.is_combination, well.is_blank = True, False
        control = well.design_index, well.label, well.treatment
        if well.label in _CONTROL_LABELS and control not in plain_controls:
            continue
        if well.label in (*_CONTROL_LABELS, RoleLabel.VEHICLE):
            well.label, well.label_text, well.role_texts = None, "", ()
            demoted_count += 1
        if is_inert_treatment(well.treatment or "") and (
            well.treatment or not (well.dose and well.dose.amount)
        ):
            (well.treatment, well.dose), well.agents = well.agents[0], well.agents[1:]
    if demoted_count:
        well_count_text = format_count(demoted_count, "well")
        yield LayoutNote(
            f"{location}: controls with a second agent are samples ({well_count_text})"
        )


def _separate_other_concentrations(
    wells: Sequence[DesignWell], counts: ColumnCounts, location: str
) -> Iterator[LayoutNote]:
    """Read each column of concentrations in which replicate samples differ as a further agent."""
    samples = [well for well in wells if well.treatment and well.label in (None, RoleLabel.SAMPLE)]
    conditions = [(well.treatment, well.dose, well.agents) for well in samples]
    records = [well.values for well in samples]
    for column in find_varying_concentrations(records, conditions, counts):
        _append_agents(samples, AgentColumns("", column), counts, location)
        labels = [well.label for well in wells if well.label is not RoleLabel.SAMPLE]
        texts = [
            well.values.get(column, "") for well in wells if well.label is not RoleLabel.SAMPLE
        ]
        advice = (
            f' The controls differ in it too: choose them with --negative "{column}=VALUE & ...".'
            if has_variation(texts, labels)
            else ""
        )
        yield LayoutNote(
            f'{location}: samples that differ in "{column}" are not replicates; it is read as a '
            f"second agent's dose. If it is the treatment's, give it as --dose-column.{advice}",
            is_warning=True,
        )
