"""The report section for subpopulations."""

from collections.abc import Iterator

from hetdb.display.formatting import REPLICATE_SET_NAMES_SQL
from hetdb.display.plots.mixtures import draw_mixtures
from hetdb.display.plots.subpopulations import (
    TREATMENT_MINORITY_SQL,
    fetch_overview_models,
    has_fitted_mixtures,
)
from hetdb.display.report.blocks import (
    MAX_RESULT_ROWS,
    Block,
    FigureBlock,
    Section,
    query_table_block,
)
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection

_FINDING_COUNTS_SQL = """
    select
        coalesce(finding, 'not fitted') as finding,
        count(*) filter (is_well) as wells,
        count(*) filter (not is_well) as treatments
    from (
        select readout, finding, true as is_well from well_subpopulations
        union all
        select readout, finding, false from treatment_subpopulations
    )
    where readout = ? group by all order by wells desc, finding
"""
_DISTINCT_POPULATIONS_SQL = f"""
    select
        set_name as treatment, n_cells as cells,
        string_agg(component_text(weight, mean), ', ' order by component) as components,
        model.cutoff as "cut-off", wh_index as wH, k_aic as "k by AIC"
    from treatment_subpopulations as model
    inner join treatment_components using (readout, replicate_group)
    inner join ({TREATMENT_MINORITY_SQL}) using (replicate_group)
    inner join {REPLICATE_SET_NAMES_SQL} using (readout, replicate_group)
    where readout = $1 and finding = 'distinct'
    group by all order by max(minority) desc, treatment
"""


def build_sections(con: Connection, readout: str) -> Iterator[Section]:
    """Yield the section, or nothing if no mixtures are stored for `readout`."""
    if not has_fitted_mixtures(con, readout):
        return
    min_cell_count = read_settings(con).subpopulations.enough_cells
    explanation = (
        "Each well, and each treatment's pooled wells, was fitted with one to three components. "
        "Distinct ones are separate peaks. A shoulder has a cut-off but no valley; it, and "
        "overlapping components, may be a long tail and not a second kind of cell. "
        "A skewed population, and one with a pile at a bound, is a single population. "
        f"Under {min_cell_count} cells are too few to rule out a second population."
    )
    blocks: list[Block] = [explanation, query_table_block(con, _FINDING_COUNTS_SQL, readout)]
    if models := [model for model in fetch_overview_models(con, readout) if model["k"]]:
        caption = (
            "The most evenly mixed, after any pooled controls. The solid curve is the fit, the "
            "dashed ones its components, and a dotted line a cut-off."
        )
        blocks.append(FigureBlock(draw_mixtures(con, models), caption))
    caption = "Treatments with distinct populations, the most evenly mixed first."
    table = query_table_block(
        con, _DISTINCT_POPULATIONS_SQL, readout, caption=caption, max_rows=MAX_RESULT_ROWS
    )
    if table.rows:
        blocks.append(table)
    yield Section("Subpopulations", blocks)
