"""Expands the user's readouts by the assays: a readout is one measurement in one assay."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from hetdb.errors import InputError
from hetdb.settings import Settings
from hetdb.settings.qc import CELL_COUNT, Readout
from hetdb.store.statements import Connection, fetch_column, fetch_scalar

_ASSAYS_SQL = """
    with plate_names as (
        select assay, map(list(plate order by plate), list(barcode order by plate)) as barcodes
        from (select distinct plate, assay from assay_wells) inner join plates using (plate)
        group by assay
    )
    select assay, list(part order by assay_parts.rowid), any_value(barcodes)
    from assays inner join assay_parts using (assay) inner join plate_names using (assay)
    group by assay, assay_order order by assay_order
"""


class AssayScope(NamedTuple):
    """An assay (None for a screen without assays), its plates, and the screen's settings in it."""

    assay: str | None
    plates: list[str]
    settings: Settings


def list_assay_scopes(con: Connection, settings: Settings) -> list[AssayScope]:
    """Return a scope for each assay, whose settings have only the readouts of that assay."""
    readouts = expand_readouts(con, settings).readouts
    scopes = []
    for assay, parts, barcodes in con.execute(_ASSAYS_SQL).fetchall():
        resolved = settings.apply_assay_overrides(settings, None, assay, parts)
        changes = {
            "reference": select_named_plates(resolved.reference, barcodes),
            "readouts": {name: item for name, item in readouts.items() if item.assay == assay},
        }
        scopes.append(AssayScope(assay, list(barcodes), resolved.model_copy(update=changes)))
    return scopes or [
        AssayScope(None, fetch_column(con, "select plate from plates order by plate"), settings)
    ]


def has_assays(con: Connection) -> bool:
    """Return whether the screen is divided into assays."""
    return bool(fetch_scalar(con, "select count(*) from assays"))


def format_readout_name(measurement: str, assay: str | None) -> str:
    """Return the name of the readout of `measurement` in `assay`, like the macro `readout_name`."""
    return measurement if assay is None else f"{measurement} [{assay}]"


def expand_readouts(con: Connection, settings: Settings) -> Settings:
    """Return `settings` with one resolved readout for each measurement and assay.

    The result is for computing only, and must not be stored. Without assays it is `settings`.
    """
    assays = con.execute(_ASSAYS_SQL).fetchall()
    if not assays or any(readout.assay for readout in settings.readouts.values()):
        return settings
    readouts: dict[str, Readout] = {}
    for measurement in settings.readouts:
        for assay, parts, barcodes in assays:
            readout = settings.resolve_assay_readout(measurement, assay, parts)
            reference = select_named_plates(readout.reference, barcodes)
            name = format_readout_name(measurement, assay)
            readouts[name] = readout.model_copy(update={"reference": reference})
    return settings.model_copy(update={"readouts": readouts})


def append_readout_identity(con: Connection, rows: pa.Table) -> pa.Table:
    """Return `rows` with the `measurement` and `assay` of their `readout`, unless they have one."""
    if "readout" not in rows.column_names or "measurement" in rows.column_names:
        return rows
    import pyarrow.compute as pc

    names = con.sql("select readout, measurement, assay from readout_names").to_arrow_table()
    indexes = pc.index_in(rows["readout"].cast(names["readout"].type), names["readout"])
    for column in ("measurement", "assay"):
        if column not in rows.column_names:
            rows = rows.append_column(column, pc.take(names[column], indexes))
    return rows


def select_named_plates(names: Sequence[str], barcodes: Mapping[str, str]) -> tuple[str, ...]:
    """Return the plates in `barcodes` (by plate) that `names` give by name, or else by barcode."""
    barcode_names = set(names) - barcodes.keys()
    return tuple(
        plate for plate, barcode in barcodes.items() if plate in names or barcode in barcode_names
    )


def check_reserved_readout(settings: Settings) -> None:
    """Raise if the readout `cell_count` is defined as anything but the wells' number of cells."""
    readout = settings.readouts.get(CELL_COUNT)
    if readout and (readout.expression != CELL_COUNT or readout.stratum):
        raise InputError(
            f'the readout name "{CELL_COUNT}" is reserved for the number of cells in a well. '
            f"Give yours another name, as in --readout 'NAME={readout.expression}'."
        )
