"""The job of `hetdb aggregate`."""

from pathlib import Path

import pyarrow as pa

from hetdb.errors import format_count
from hetdb.jobs.database import Database, DataFrame
from hetdb.jobs.options import apply_request, drop_none_values, open_with_options, to_list
from hetdb.jobs.readout_parsing import is_profiling_screen
from hetdb.jobs.refresh import count_unvalidated_plates, require_cells, run_validation
from hetdb.jobs.stages import QC_STAGES
from hetdb.keywords import Names, PathLike
from hetdb.pipeline.runner import run_stages
from hetdb.progress import log
from hetdb.settings import Settings
from hetdb.store.output_files import check_output_path, replace_atomically
from hetdb.store.resource_limits import run_with_memory_limit
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection

DEFAULT_STATISTICS = ("median", "iqr")


def aggregate_screen(
    database: Database,
    out: PathLike | None,
    features: Names,
    statistic: Names,
    include_failed: bool | None,
) -> DataFrame | Path:
    """Write the wells' profiles to `out` and return its path; with no `out`, return them."""
    from hetdb.analyses.aggregation import aggregate_wells
    from hetdb.analyses.profile_wells import select_profile_wells
    from hetdb.publishing.profile_files import MIN_BATCH_BYTES, select_profile_writer

    statistics = list(dict.fromkeys(to_list(statistic) or DEFAULT_STATISTICS))
    patterns, options = to_list(features), drop_none_values(include_failed=include_failed)
    path = None if out is None else Path(out).expanduser()
    if path:
        check_output_path(path, database.path)
        write_profiles = select_profile_writer(path)
    with (
        open_with_options(database, options) as (con, request),
        apply_request(con, request) as settings,
    ):
        settings = _update_verdicts(con, settings)
        wells = select_profile_wells(con, settings)

        def compute_output() -> DataFrame | Path:
            profiles = aggregate_wells(con, settings, wells, patterns, statistics)
            if not path:
                table = pa.concat_tables(profiles.iterate_tables(MIN_BATCH_BYTES))
                return table.to_pandas() if database.table_format == "pandas" else table
            with replace_atomically(path) as temporary_path:
                write_profiles(profiles, temporary_path)
            feature_count = format_count(len(profiles.columns) // len(statistics), "feature")
            log.info(
                f"wrote {path}: {format_count(len(wells), 'well')}, with the "
                f"{', '.join(statistics)} of {feature_count}"
            )
            return path

        return run_with_memory_limit(con, settings.resources, compute_output)


def _update_verdicts(con: Connection, settings: Settings) -> Settings:
    """Validate the plates that have no current verdict; return the settings that then apply."""
    require_cells(con, settings)
    if not (settings.readouts or is_profiling_screen(con, settings)):
        log.warning(
            "the plates are unchecked, so none is left out. To check them, run `hetdb validate DB`"
            " with --readout COLUMN, or with --check-features if they have negative controls."
        )
    elif not settings.readouts or count_unvalidated_plates(con):
        run_validation(con, settings, notify=False)
        settings = read_settings(con)
    if settings.filters.apply:  # The filters' limits come from the QC stages.
        run_stages(con, settings, QC_STAGES)
    return settings
