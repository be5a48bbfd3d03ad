"""Combines the transfers into each well to one record: its agents, their doses and any failure."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hetdb.errors import InputError, format_count
from hetdb.layout.control_labels import RoleLabel, is_missing_value, parse_role_label
from hetdb.layout.doses import (
    Dose,
    detect_decimal_separator,
    extract_header_unit,
    is_dose,
    parse_decimal,
    parse_dose,
)
from hetdb.layout.plate_maps import headers
from hetdb.layout.plate_maps.agent_order import order_agents
from hetdb.layout.plate_maps.tables import MapRecord
from hetdb.layout.plate_maps.transfer_tables import SOURCE_WELL, VOLUME, TransferSection
from hetdb.layout.plate_maps.unit_columns import find_unit_column

FAILURE_COLUMN = "transfer_failure"
_STATUS = re.compile(r"(?:transfer|dispense)status")
_SUCCESS = re.compile(r"(?i)ok|0|good|done|true|pass(?:ed)?|succe\w+|completed?|transferred")
_ACTUAL_VOLUME = re.compile(r"actualvol(?:ume)?(?:[nuμ]l)?")
_SOURCE_CONCENTRATION = re.compile(r"(?:source|stock)conc(?:entration)?")
_SOURCE = re.compile(r"(?:source|src)(?:plate(?:name|barcode|id)?|barcode|well|row|col(?:umn)?)")
_BACKFILL = re.compile(r"(?i)[\W_]*(?:normali[sz]ation|back[\W_]?fill)[\W_]*")
DILUENT = re.compile(r"(?i)water|h2o|pbs|buffer|medi(?:um|a)|ethanol|etoh")
# The instruments write the concentration that each transfer adds, not the well's total.
_ADDITIVE_CONCENTRATION = re.compile(r"(?i)dest|dispensed")
_DROPLET_NANOLITERS = 2.5


class TransferColumns(NamedTuple):
    """The columns of a table that describe the fluid; "" if it has none."""

    name: str
    dose: str
    unit: str


@dataclass(slots=True)
class Transfer:
    """One fluid that was added to one well. `record` has the table's columns."""

    record: MapRecord
    columns: TransferColumns
    location: str
    name: str
    source: str  # The source plate and well.
    dose: Dose | None
    amount: Dose | None  # The volume, or the volume times the source's concentration.
    failure: str

    @property
    def is_solvent(self) -> bool:
        if not self.name:
            return not (self.dose and self.dose.amount)
        return bool(
            _BACKFILL.search(self.name)
            or DILUENT.fullmatch(self.name)
            or parse_role_label(self.name) is RoleLabel.VEHICLE
        )


class TransferParser:
    """Converts the records of `section` to transfers."""

    def __init__(self, section: TransferSection) -> None:
        self._table, self._has_failed = section
        table = self._table
        self._volume, self._actual_volume, self._status, self._stock = (
            next(iter(headers.match_headers(pattern, table.columns)), "")
            for pattern in (VOLUME, _ACTUAL_VOLUME, _STATUS, _SOURCE_CONCENTRATION)
        )
        self._sources = headers.match_headers(_SOURCE, table.columns)
        names = (
            column
            for column in headers.find_treatment_columns(table.columns)
            if not all(map(is_missing_value, table.get_column_values(column)))
        )
        dose_columns = headers.match_headers(headers.DOSE, table.columns)
        doses = (
            column
            for column in headers.sort_assay_headers_first(dose_columns)
            if any(is_dose(text) and text.strip("0.,") for text in table.get_column_values(column))
        )
        dose_column = next(doses, "")
        # Without a well volume, the Echo writes a concentration of 0 for every transfer.
        self._unused_columns = {} if dose_column else dict.fromkeys(dose_columns, "")
        values = {column: set(table.get_column_values(column)) for column in table.columns}
        self._units = {name: find_unit_column(name, values) for name in (dose_column, self._stock)}
        self._columns = TransferColumns(next(names, ""), dose_column, self._units[dose_column])
        self._decimal_separator = detect_decimal_separator(
            text
            for name in (dose_column, self._stock, self._volume)
            for text in values.get(name, ())
        )

    def parse_transfer(self, line_number: int, record: MapRecord) -> Transfer:
        """Return the transfer in `record`, which has the columns other than the well and plate."""
        location = f"{self._table.location}, line {line_number:,}"
        name = record.get(self._columns.name, "")
        volume = self._parse_volume(record, self._volume)
        amount = None if volume is None else Dose(volume, "nL")
        try:
            dose = self._parse_concentration(record, self._columns.dose)
            stock = None if self._columns.dose else self._parse_concentration(record, self._stock)
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
        if volume and stock and stock.amount:
            is_molar = stock.unit == "µM"
            amount = (
                Dose(volume * stock.amount / 1000, "pmol")
                if is_molar
                else Dose(volume * stock.amount, "au")
            )
        return Transfer(
            record | self._unused_columns,
            self._columns,
            location,
            "" if is_missing_value(name) else name,
            " ".join(filter(None, map(record.get, self._sources))),
            dose,
            amount,
            self._describe_failure(record, volume),
        )

    def _parse_concentration(self, record: MapRecord, column: str) -> Dose | None:
        unit = record.get(self._units[column], "")
        unit = extract_header_unit(column) if is_missing_value(unit) else unit
        return parse_dose(record.get(column, ""), unit, self._decimal_separator)

    def _parse_volume(self, record: MapRecord, column: str) -> float | None:
        """Return the volume in nL, which is the instruments' unit unless `column` names µL."""
        volume = parse_decimal(record.get(column, ""), self._decimal_separator)
        scale = 1000 if re.search(r"(?<![a-z])[uμ]l\b", column.casefold()) else 1
        return None if volume is None else float(volume * scale)

    def _describe_failure(self, record: MapRecord, volume: float | None) -> str:
        status = record.get(self._status, "")
        if not (is_missing_value(status) or _SUCCESS.fullmatch(status)):
            return status
        actual = self._parse_volume(record, self._actual_volume)
        # A volume is rounded to whole droplets.
        if (
            volume
            and actual is not None
            and (not actual or volume - actual > max(_DROPLET_NANOLITERS, 0.1 * volume))
        ):
            return f"{actual:g} of {volume:g} nL were transferred"
        return "listed among the report's exceptions" if self._has_failed else ""


class TransferCombiner:
    """Builds one record for each well, from the transfers of all files in a batch."""

    def __init__(self, transfers_by_well: Sequence[Sequence[Transfer]]) -> None:
        self._transfers_by_well = transfers_by_well
        self._agents_by_well = list(map(_group_by_agent, transfers_by_well))
        all_columns = {
            transfer.columns: None for transfers in transfers_by_well for transfer in transfers
        }
        self._columns = TransferColumns(
            *(next(filter(None, names), "") for names in zip(*all_columns, strict=True))
        )
        self._doses_by_well = self._compute_doses(use_amounts=False)
        self._uses_amounts = False
        if not self._columns.dose:
            amounts_by_well = self._compute_doses(use_amounts=True)
            pairs = {pair for amounts in amounts_by_well for pair in amounts.items()}
            if len(pairs) > len(dict(pairs)):
                self._doses_by_well, self._uses_amounts = amounts_by_well, True
                self._columns = self._columns._replace(dose="dose", unit="dose unit")
        self._backfill_sources = {
            transfer.source
            for transfers, agents in zip(transfers_by_well, self._agents_by_well, strict=True)
            for transfer in transfers
            if agents and transfer.is_solvent
        }
        self._well_counts: dict[str, int] = defaultdict(int)  # By the note that describes them.

    def _compute_doses(self, use_amounts: bool) -> list[dict[str, Dose | None]]:
        return [
            {name: _sum_doses(transfers, use_amounts) for name, transfers in agents.items()}
            for agents in self._agents_by_well
        ]

    def build_records(self) -> Iterator[MapRecord]:
        """Yield the record of each well, in the order of `transfers_by_well`."""
        for index, names in enumerate(order_agents(self._doses_by_well)):
            transfers = self._transfers_by_well[index]
            record = (
                self._build_agent_record(index, names)
                if names
                else self._build_solvent_record(transfers)
            )
            if failures := sorted({transfer.failure for transfer in transfers} - {""}):
                record[FAILURE_COLUMN] = "; ".join(failures)
            yield record

    def list_remarks(self) -> list[str]:
        """Return what `build_records` inferred."""
        remarks = [
            f"{remark} ({format_count(count, 'well')})"
            for remark, count in self._well_counts.items()
        ]
        if self._uses_amounts:
            remarks.append("with no final concentrations, doses are the amounts transferred")
        return remarks

    def _copy_record(self, transfer: Transfer) -> MapRecord:
        """Return the record of `transfer`, without fluid columns that differ from the batch's."""
        other_columns = set(transfer.columns) - set(self._columns)
        return {name: text for name, text in transfer.record.items() if name not in other_columns}

    def _build_agent_record(self, index: int, names: Sequence[str]) -> MapRecord:
        agents, doses = self._agents_by_well[index], self._doses_by_well[index]
        if any(transfer.is_solvent for transfer in self._transfers_by_well[index]):
            self._well_counts["solvent beside a treatment is a backfill"] += 1
        if any(len(transfers) > 1 for transfers in agents.values()):
            self._well_counts["several transfers of one compound give one dose"] += 1
        first = agents[names[0]][0]
        record = self._copy_record(first)
        if self._columns.name or len(names) > 1:  # Otherwise a table of compounds may name it.
            record[self._columns.name or "treatment"] = names[0]
        if (dose := doses[names[0]]) and (dose != first.dose or first.columns != self._columns):
            record |= _format_dose(dose, self._columns.dose, self._columns.unit)
        for number, name in enumerate(names[1:], start=2):
            record[f"agent {number}"] = name
            if dose := doses[name]:
                record |= _format_dose(dose, f"dose {number}", f"unit {number}")
        return record

    def _build_solvent_record(self, transfers: Sequence[Transfer]) -> MapRecord:
        """Return the record of a well without a named agent."""
        first = min(transfers, key=_rank_solvent)
        record = self._copy_record(first)
        if not self._columns.name:
            sources = sorted({transfer.source for transfer in transfers})
            if len(sources) > 1:
                self._well_counts["several unnamed sources are listed together"] += 1
                source_columns = headers.match_headers(SOURCE_WELL, record)[:1]
                record |= dict.fromkeys(source_columns, " + ".join(sources))
            return record
        name = _BACKFILL.sub(" ", first.name).strip()
        if not name and (
            first.name or first.columns.dose or first.source in self._backfill_sources
        ):
            self._well_counts['unnamed solvent alone is "vehicle"'] += 1
            name = "vehicle"
        return record | {self._columns.name: name}


def _rank_solvent(transfer: Transfer) -> tuple[bool, bool, bool, str]:
    """Sort a fluid that was dispensed for its own sake before a backfill, and vehicles first."""
    is_vehicle = parse_role_label(_BACKFILL.sub("", transfer.name)) is RoleLabel.VEHICLE
    is_backfill = not transfer.name or bool(_BACKFILL.search(transfer.name))
    return not transfer.is_solvent, is_backfill, not is_vehicle, transfer.name


def _group_by_agent(transfers: Sequence[Transfer]) -> Mapping[str, list[Transfer]]:
    """Return the transfers of each agent, without solvents and additions of zero."""
    agents = defaultdict(list)
    for transfer in transfers:
        is_empty = any(dose and not dose.amount for dose in (transfer.amount, transfer.dose))
        if not transfer.is_solvent and not (is_empty and len(transfers) > 1):
            agents[transfer.name or f"unnamed {transfer.source}".strip()].append(transfer)
    # A failed transfer that was repeated added nothing.
    return {
        name: [transfer for transfer in group if not transfer.failure] or group[:1]
        for name, group in agents.items()
    }


def _sum_doses(transfers: Sequence[Transfer], use_amounts: bool) -> Dose | None:
    """Return the dose that `transfers` of one agent give together."""
    first = transfers[0]
    doses = [dose for item in transfers if (dose := item.amount if use_amounts else item.dose)]
    if len(doses) < 2:
        return next(iter(doses), None)
    is_additive = use_amounts or _ADDITIVE_CONCENTRATION.search(first.columns.dose)
    if is_additive and len({dose.unit for dose in doses}) == 1:
        return Dose(sum(dose.amount for dose in doses), doses[0].unit).round_amount()
    if len(set(doses)) > 1:
        raise InputError(
            f'{transfers[-1].location} adds "{first.name}" to a well a second time, with another '
            "concentration or unit. Give the well's final concentration in each of its rows."
        )
    return doses[0]


def _format_dose(dose: Dose, dose_column: str, unit_column: str) -> MapRecord:
    if unit_column:
        return {dose_column: f"{dose.amount:.12g}", unit_column: dose.unit or ""}
    return {dose_column: str(dose)}
