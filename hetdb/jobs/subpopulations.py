"""The job of `hetdb subpopulations`."""

from typing import Literal

from hetdb.jobs.database import Database, DataFrame
from hetdb.jobs.findings import report_plate_selection
from hetdb.jobs.options import Options, apply_request, drop_none_values, open_with_options
from hetdb.jobs.refresh import refresh_results

_KEY_AND_ORDER_COLUMNS = {
    "well": ("readout, plate, well", "readout, plate, well"),
    "treatment": ("readout, replicate_group", "readout, treatment, dose, replicate_group"),
}
_SUBPOPULATIONS_QUERY = """
    select mixtures.*, descriptions.components
    from {level}_subpopulations as mixtures left join (
        select
            {keys},
            string_agg(component_text(weight, mean), ', ' order by component) as components
        from {level}_components group by all
    ) as descriptions using ({keys})
    order by {order}
"""


def fit_subpopulations(
    database: Database,
    level: Literal["well", "treatment"],
    rule: str | None,
    enough_cells: int | None,
    include_failed: bool | None,
    options: Options,
) -> DataFrame:
    """Turn the analysis on and refresh; return the mixtures at `level`, with their components."""
    changes = drop_none_values(enabled=True, rule=rule, enough_cells=enough_cells)
    options = {
        **options,
        **{f"subpopulations.{key}": value for key, value in changes.items()},
        **drop_none_values(include_failed=include_failed),
    }
    keys, order = _KEY_AND_ORDER_COLUMNS[level]
    with (
        open_with_options(database, options) as (con, request),
        apply_request(con, request) as settings,
    ):
        refresh_results(con, settings)
        report_plate_selection(con)
        query = _SUBPOPULATIONS_QUERY.format(level=level, keys=keys, order=order)
        return database.fetch_table(con, query)
