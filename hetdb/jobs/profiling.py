"""The job of `hetdb profile`."""

from collections.abc import Sequence

from hetdb.jobs.database import Database, DataFrame
from hetdb.jobs.options import Options, apply_request, open_with_options
from hetdb.jobs.refresh import require_cells
from hetdb.jobs.stages import QC_STAGES
from hetdb.pipeline.runner import run_stages
from hetdb.store.resource_limits import run_with_memory_limit


def rank_features(database: Database, patterns: Sequence[str], options: Options) -> DataFrame:
    """Evaluate the features that match `patterns`, or all; return `feature_ranking`."""
    from hetdb.analyses.profile import profile_features

    with (
        open_with_options(database, options) as (con, request),
        apply_request(con, request) as settings,
    ):
        require_cells(con, settings)
        if settings.filters.apply:  # The filters' limits come from the QC stages.
            run_stages(con, settings, QC_STAGES)
        run_with_memory_limit(
            con, settings.resources, lambda: profile_features(con, settings, patterns)
        )
        return database.fetch_table(con, "from feature_ranking order by rank, feature, assay")
