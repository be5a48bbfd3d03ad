"""The jobs that add and remove cells, and change settings."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hetdb.errors import InputError, PartialLoadError, UnavailableError
from hetdb.jobs.configuration import apply_settings
from hetdb.jobs.database import Database, DataFrame
from hetdb.jobs.options import Options, apply_request, open_with_options
from hetdb.jobs.outputs import has_outputs, write_outputs
from hetdb.jobs.refresh import refresh_results
from hetdb.jobs.reviews import check_plates_loaded
from hetdb.jobs.stale_results import withdraw_stale_results
from hetdb.progress import log
from hetdb.settings.options import to_toml
from hetdb.store.settings import read_settings
from hetdb.store.statements import fetch_column, open_transaction

_PLATES_QUERY = """
    select plate, count(*) as n_wells, sum(wells.n_cells)::bigint as n_cells, acquired_at, loaded_at
    from plates inner join wells using (plate) group by all order by plate
"""
_LOAD_ERROR_CONDITION = """
    $1 in (barcode, file_name) or path = $2
    or barcode in (select plates.barcode from plates where plate = $1)
"""


def load_cells(database: Database, sources: Sequence[Any], options: Options) -> DataFrame:
    """Load `sources` and apply `options`; return one row for each plate in the database."""
    with (
        open_with_options(database, options, create=True) as (con, request),
        apply_request(con, request, sources),
    ):
        plates = database.fetch_table(con, _PLATES_QUERY)
    if request.load_errors:
        raise PartialLoadError(request.load_errors, plates)
    return plates


def remove_plates(database: Database, names: Sequence[str]) -> None:
    """Delete the cells, results and load errors of the plates or files `names`.

    Nothing is deleted if a name is neither a loaded plate nor the subject of a load error. The
    report and the published files are written again.
    """
    from hetdb.loading.loader import LoadHooks, remove_plate

    keys_by_name = {name: (name, str(Path(name).resolve())) for name in names}
    with database.open_file() as con:
        query = f"select file_name from load_errors where {_LOAD_ERROR_CONDITION}"
        failed_files = {
            name: fetch_column(con, query, *keys) for name, keys in keys_by_name.items()
        }
        check_plates_loaded(con, [name for name in names if not failed_files[name]])
        loaded_plates = fetch_column(con, "select plate from plates")
        for name, keys in keys_by_name.items():
            con.execute(f"delete from load_errors where {_LOAD_ERROR_CONDITION}", keys)
            if name in loaded_plates:
                remove_plate(con, name, LoadHooks(on_change=withdraw_stale_results))
            else:
                log.info(f"dismissed the load error of {name}")
        with open_transaction(con):
            withdraw_stale_results(con)
        # The removed plates may have been the only ones with a control that the settings name.
        with suppress(InputError), open_transaction(con):
            apply_settings(con, read_settings(con))
        if not has_outputs(con, database.path):
            return
        try:
            refresh_results(con, read_settings(con))
        except InputError as error:  # The outputs must lose the removed plates even so.
            log.warning(f"the results are not recomputed, because {error}")
        output_errors = write_outputs(con, database.path, only_existing=True)
    if output_errors:
        raise UnavailableError("\n".join([*output_errors, "The removal is stored."]))


def configure_screen(database: Database, options: Options) -> str:
    """Apply `options`, opening the file for writing only if there are any; return the TOML."""
    if not options:
        with database.open_file(read_only=True) as con:
            return to_toml(read_settings(con))
    with (
        open_with_options(database, options, create=True) as (con, request),
        apply_request(con, request) as settings,
    ):
        return to_toml(settings)
