"""Selects the fitted mixtures that the `subpopulations` plot draws."""

from matplotlib.figure import Figure

from hetdb.display.formatting import REPLICATE_SET_NAMES_SQL
from hetdb.display.plots.metabolic import draw_subpopulation_field
from hetdb.display.plots.mixtures import MixtureRow, draw_mixtures
from hetdb.display.plots.style import PlotFunction
from hetdb.errors import InputError, format_suggestions
from hetdb.readers.wells import parse_well
from hetdb.store.statements import Connection, fetch_column, fetch_records, fetch_scalar

MAX_PANELS = 12
_OVERVIEW_PANEL_COUNT = 6

# The fraction of cells on the smaller side of the cut-off, which a tiny component barely changes.
_MINORITY_SQL = """
    select {keys}, 0.5 - abs(0.5 - sum(weight) filter (mean < model.cutoff)) as minority
    from {level}_subpopulations as model inner join {level}_components using (readout, {keys})
    where readout = $1 group by all
"""
TREATMENT_MINORITY_SQL = _MINORITY_SQL.format(level="treatment", keys="replicate_group")
_OVERVIEW_MODELS_SQL = f"""
    select treatment_subpopulations.*
    from treatment_subpopulations
    inner join ({TREATMENT_MINORITY_SQL}) using (replicate_group)
    left join (
        select replicate_group, bool_or(role in ('negative', 'positive')) as is_control
        from analysis_wells where readout = $1 group by replicate_group
    ) using (replicate_group)
    where readout = $1
    order by
        is_control and sum(is_control::int) over () <= 3 desc, minority desc, n_cells desc,
        treatment, dose, replicate_group
    limit $2
"""
_TREATMENT_MODELS_SQL = f"""
    from treatment_subpopulations
    inner join {REPLICATE_SET_NAMES_SQL} using (readout, replicate_group)
    where readout = $1 and $2 in (treatment, replicate_group, set_name)
        and ($3 is null or dose = $3)
    order by dose, replicate_group
"""
_WELL_MODELS_SQL = f"""
    select well_subpopulations.*
    from well_subpopulations
    left join ({_MINORITY_SQL.format(level="well", keys="plate, well")}) using (plate, well)
    where readout = $1 and plate = coalesce($2, plate) and well = coalesce($3, well)
    order by k is null, minority desc, plate, well
    limit $4
"""


def draw_subpopulations(
    con: Connection,
    readout: str,
    plate: str | None = None,
    well: str | None = None,
    treatment: str | None = None,
    dose: float | None = None,
) -> Figure:
    """Histograms with their fitted mixtures, of a plate's wells, a well, or a treatment's doses."""
    if not has_fitted_mixtures(con, readout):
        raise InputError(f"{readout} has no subpopulations yet. Run `hetdb subpopulations`.")
    if (treatment, dose) != (None, None) and (treatment is None or (plate, well) != (None, None)):
        raise InputError("a dose needs its treatment, and neither goes with a plate or a well.")
    if treatment is not None:
        models = fetch_records(con, _TREATMENT_MODELS_SQL, readout, str(treatment), dose)
        requested = [treatment, dose]
        names_query = f"select distinct set_name from {REPLICATE_SET_NAMES_SQL}"
    elif plate is not None or well is not None:
        requested = [plate and str(plate), well and (parse_well(str(well)) or str(well))]
        models = fetch_records(con, _WELL_MODELS_SQL, readout, *requested, MAX_PANELS)
        names_query = "select distinct plate || ' ' || well from well_subpopulations"
    else:
        models, requested = fetch_overview_models(con, readout), [readout]
        names_query = "select readout from readouts"
    if not models:
        name = " ".join(str(part) for part in requested if part is not None)
        raise InputError(
            f'"{name}" has no subpopulations; failed plates and excluded wells get none. '
            + format_suggestions(name, fetch_column(con, names_query))
        )
    if not (fitted := [model for model in models if model["k"]]):
        raise InputError(f"there is no mixture to draw: {models[0]['reason']}.")
    return draw_mixtures(con, fitted[:MAX_PANELS])


def has_fitted_mixtures(con: Connection, readout: str) -> bool:
    query = "select exists (from well_subpopulations where readout = ?)"
    return bool(fetch_scalar(con, query, readout))


def fetch_overview_models(con: Connection, readout: str) -> list[MixtureRow]:
    """Return the most evenly mixed treatments' models, or wells' models if there are none.

    Pooled controls come first, if there are at most three.
    """
    treatments = fetch_records(con, _OVERVIEW_MODELS_SQL, readout, _OVERVIEW_PANEL_COUNT)
    return treatments or fetch_records(
        con, _WELL_MODELS_SQL, readout, None, None, _OVERVIEW_PANEL_COUNT
    )


PLOTS: dict[str, PlotFunction] = {
    "subpopulations": draw_subpopulations,
    "subpopulation_field": draw_subpopulation_field,
}
