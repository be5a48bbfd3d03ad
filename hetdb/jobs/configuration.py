"""Stores settings, and rebuilds the views and tables that derive from them directly."""

from hetdb.errors import InputError, format_list, format_suggestions
from hetdb.jobs.stale_results import withdraw_stale_results
from hetdb.layout.assay_keys import read_plate_timepoints
from hetdb.settings import Settings
from hetdb.settings.assays import NO_ASSAYS
from hetdb.store.cell_views.views import rebuild_cell_views
from hetdb.store.input_files import find_edited_maps
from hetdb.store.readouts import expand_readouts, has_assays, list_assay_scopes
from hetdb.store.result_views import rebuild_result_views
from hetdb.store.settings import write_settings
from hetdb.store.statements import Connection, fetch_column, fetch_scalar, insert_records

_LOADED_PLATES_HASH_SQL = (
    "select md5(coalesce(string_agg(plate || fingerprint order by plate), '')) from plates"
)
_LAYOUT_FINGERPRINT_SQL = "select fingerprint from stage_runs where stage = 'layout' and plate = ?"


def apply_settings(con: Connection, settings: Settings) -> None:
    """Store `settings`, and rebuild the cell views, readouts and layout, and withdraw stale rows.

    Call it in a transaction: it raises `InputError` for settings that do not fit the cells.
    """
    write_settings(con, settings)
    rebuild_cell_views(con, settings)
    had_assays = has_assays(con)
    # A large map takes seconds to resolve, and most settings do not affect it.
    layout_key = _build_layout_key(settings)
    if (
        not is_layout_current(con)
        or fetch_scalar(con, _LAYOUT_FINGERPRINT_SQL, "settings") != layout_key
    ):
        from hetdb.layout.resolution import resolve_layout  # Slow: it imports the readers.

        resolve_layout(con, settings)
        con.execute("delete from stage_runs where stage = 'layout'")
        values_sql = f"('layout', '', ({_LOADED_PLATES_HASH_SQL})), ('layout', 'settings', ?)"
        con.execute(f"insert into stage_runs values {values_sql}", [layout_key])
    if has_assays(con) != had_assays:  # The layout reads `cells`, so the views came first.
        rebuild_cell_views(con, settings)
    _check_assay_references(con, settings)
    _write_readouts(con, expand_readouts(con, settings))
    rebuild_result_views(con, settings)
    withdraw_stale_results(con)


def is_layout_current(con: Connection) -> bool:
    """Return whether the layout covers the loaded plates, and no plate map has been edited."""
    plates_hash = fetch_scalar(con, _LOADED_PLATES_HASH_SQL)
    is_resolved = fetch_scalar(con, _LAYOUT_FINGERPRINT_SQL, "") == plates_hash
    return is_resolved and not find_edited_maps(con)


def _build_layout_key(settings: Settings) -> str:
    screen_controls = settings.negative, settings.positive
    controls = {
        name: (readout.negative, readout.positive)
        for name in settings.readouts
        for readout in [settings.resolve_readout(name)]
    }
    overrides = {name: pair for name, pair in controls.items() if pair != screen_controls}
    assays = settings.model_dump(include={"assays"}, exclude_unset=True)
    return repr(
        (
            assays,
            list(controls) if assays else None,
            settings.layout,
            settings.loading,
            screen_controls,
            screen_controls in controls.values(),
            overrides,
        )
    )


def check_reference_plates(con: Connection, settings: Settings) -> None:
    """Raise unless every named reference plate is loaded."""
    plates = fetch_column(con, "select plate from plates")
    if settings.layout.assay_columns != NO_ASSAYS and read_plate_timepoints(con):
        # A barcode names the plate of each timepoint.
        plates += fetch_column(con, "select distinct barcode from plates where barcode != plate")
    for section in settings.list_qc_scopes():
        for plate in section.reference:
            if plate not in plates:
                raise InputError(
                    f'the reference plate "{plate}" is not loaded (--reference). '
                    + format_suggestions(plate, plates)
                )


def _check_assay_references(con: Connection, settings: Settings) -> None:
    """Raise if an assay's own `reference` names only plates that do not hold the assay."""
    for scope in list_assay_scopes(con, settings) if settings.assays else ():
        table = settings.assays.get(scope.assay or "")
        if table and table.reference and not scope.settings.reference:
            raise InputError(
                f"the reference plates of the assay {scope.assay} ({format_list(table.reference)}) "
                f"do not hold it. Its plates are {format_list(scope.plates)}."
            )


def _write_readouts(con: Connection, settings: Settings) -> None:
    rows = []
    for name in settings.readouts:
        readout = settings.resolve_readout(name)
        if readout.qe_range != "auto" and readout.qe_range[0] >= readout.qe_range[1]:
            raise InputError(f"qe_range = {list(readout.qe_range)} must run from low to high.")
        row = readout.model_dump(
            exclude={"negative", "positive", "reference", "normalization", "qe_range", "stratum"}
        )
        auto_limits = {key: None for key, value in row.items() if value in ("auto", "mad")}
        identity = {"readout": name, "measurement": readout.measurement, "assay": readout.assay}
        rows.append(row | auto_limits | identity | {"uses_mad_limit": readout.max_qc_ks == "mad"})
    con.execute("delete from readouts")
    insert_records(con, "readouts", rows)
    reference_rows = (
        {"readout": name, "plate": plate}
        for name in settings.readouts
        for plate in sorted(set(settings.resolve_readout(name).reference))
    )
    con.execute("delete from named_references")
    insert_records(con, "named_references", reference_rows)
