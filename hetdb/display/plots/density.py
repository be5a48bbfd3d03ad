"""Draws the density of the cells in two channels, with the polygon gates on them."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from hetdb.display.colours import HEAT_COLORMAP, VERMILION
from hetdb.display.plots.memberships import require_cells
from hetdb.display.plots.style import create_figure
from hetdb.errors import InputError, format_count, format_suggestions
from hetdb.readers.wells import parse_well
from hetdb.settings.filters import Gate
from hetdb.store.cell_views.cell_values import build_value_sql, read_exported_columns
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection, fetch_scalar, quote_literal

_BIN_COUNT = 128
# The axes leave out this fraction of the cells at each end, so that outliers do not set the scale.
_TAIL_FRACTION = 0.002
_MAX_QUANTILE_CELLS = 200_000

_POINTS_SQL = """(
    select x, y, sample_key from (
        select {x} as x, {y} as y, hash(source_id, source_row) as sample_key
        from cells where {condition}
    )
    where isfinite(x) and isfinite(y)
)"""
_RANGES_SQL = """
    select quantile_cont(x, $1), quantile_cont(y, $1)
    from (from {points} order by sample_key limit $2)
"""
_COUNTS_SQL = """
    select
        least(floor((x - $1) / ($2 - $1) * $5), $5 - 1)::integer as x_bin,
        least(floor((y - $3) / ($4 - $3) * $5), $5 - 1)::integer as y_bin,
        count(*) as cell_count
    from {points}
    where x between $1 and $2 and y between $3 and $4
    group by all
"""


def draw_density(
    con: Connection,
    readout: None,
    x: str | None = None,
    y: str | None = None,
    gate: str | None = None,
    plate: str | None = None,
    well: str | None = None,
) -> Figure:
    """The density of all cells in two channels, with the gates that use those channels."""
    require_cells(con)
    gates = read_settings(con).filters.gates
    x, y = _select_axes(gates, x, y, gate)
    exported = read_exported_columns(con)

    def build_axes_sql(*expressions: str) -> tuple[str, ...]:
        return tuple(build_value_sql(con, text, exported, "the axis") for text in expressions)

    axes_sql = build_axes_sql(x, y)
    polygons = {
        name: np.array(candidate.vertices)[:, ::step]
        for name, candidate in gates.items()
        for step in (-1, 1)  # A gate also applies with its axes swapped.
        if gate in (None, name) and build_axes_sql(candidate.x, candidate.y)[::step] == axes_sql
    }
    if gate and not polygons:
        raise InputError(f'the gate "{gate}" is on {gates[gate].x} and {gates[gate].y}.')
    conditions = [f"plate = {quote_literal(plate)}"] if plate else []
    if well:
        names = ", ".join(map(quote_literal, (well, parse_well(well) or well)))
        conditions.append(f"well in ({names})")
    condition = " and ".join(conditions) or "true"
    points = _POINTS_SQL.format(x=axes_sql[0], y=axes_sql[1], condition=condition)
    if not (cell_count := fetch_scalar(con, f"select count(*) from {points}")):
        raise InputError(f"no selected cell has values of both {x} and {y}. Check plate and well.")

    figure = create_figure(5, 6.4)
    axes = figure.subplots()
    limits = _compute_limits(con, points, list(polygons.values()))
    counts = _count_cells(con, points, limits)
    norm = LogNorm(1, max(counts.max(), 10))
    image = axes.imshow(
        np.ma.masked_equal(counts, 0),
        origin="lower",
        extent=(limits[0], limits[1], limits[2], limits[3]),
        aspect="auto",
        interpolation="nearest",
        cmap=HEAT_COLORMAP,
        norm=norm,
    )
    figure.colorbar(image, label="cells in a bin", shrink=0.6)
    for name, vertices in polygons.items():
        query = f"select avg(in_polygon(x, y, {vertices.tolist()})::integer) from {points}"
        axes.add_patch(Polygon(vertices, fill=False, edgecolor=VERMILION, linewidth=1.5))
        axes.annotate(
            f"{name}: {fetch_scalar(con, query):.1%}",
            tuple(vertices[vertices[:, 1].argmax()]),
            xytext=(0, 4),
            textcoords="offset points",
            ha="center",
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
        )
    title = ", ".join(filter(None, (plate, well, format_count(cell_count, "cell"))))
    axes.set(xlabel=x, ylabel=y, title=title)
    return figure


def _select_axes(
    gates: dict[str, Gate], x: str | None, y: str | None, gate: str | None
) -> tuple[str, str]:
    """Return `x` and `y`, which default to those of `gate` or of the only gate."""
    if gate and gate not in gates:
        raise InputError(f'there is no gate "{gate}". {format_suggestions(gate, gates)}')
    if x and y:
        return x, y
    if x or y or not (gate or len(gates) == 1):
        raise InputError("density needs --set x=COLUMN --set y=COLUMN, or --set gate=NAME.")
    selected = gates[gate or next(iter(gates))]
    return selected.x, selected.y


def _compute_limits(con: Connection, points: str, polygons: list[np.ndarray]) -> list[float]:
    """Return the lower and upper limits of x and then y, which include all of `polygons`."""
    parameters = [[_TAIL_FRACTION, 1 - _TAIL_FRACTION], _MAX_QUANTILE_CELLS]
    (ranges,) = con.execute(_RANGES_SQL.format(points=points), parameters).fetchall()
    limits: list[float] = []
    for values in np.vstack([np.transpose(ranges), *polygons]).T:
        margin = 0.06 * np.ptp(values) or 0.5
        limits += [float(values.min() - margin), float(values.max() + margin)]
    return limits


def _count_cells(con: Connection, points: str, limits: list[float]) -> np.ndarray:
    rows = con.execute(_COUNTS_SQL.format(points=points), [*limits, _BIN_COUNT]).fetchnumpy()
    counts = np.zeros((_BIN_COUNT, _BIN_COUNT))
    counts[rows["y_bin"], rows["x_bin"]] = rows["cell_count"]
    return counts
