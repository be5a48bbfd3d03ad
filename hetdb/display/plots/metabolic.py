"""Images of fields: lifetime images, and cells coloured by subpopulation."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hetdb.display.colours import BLUE, GREEN, GREY, HEAT_COLORMAP, VERMILION
from hetdb.display.plots.style import create_figure
from hetdb.errors import InputError, format_suggestions
from hetdb.stats.groups import Floats
from hetdb.store.statements import Connection, fetch_column, fetch_records, read_column_types

_TITLES = {
    "nadh_intensity": "NAD(P)H photons",
    "nadh_tm": "NAD(P)H τm (ps)",
    "fad_intensity": "FAD photons",
    "fad_tm": "FAD τm (ps)",
    "redox_ratio": "redox ratio",
}
_COLOURS_BY_GROUP_COUNT = {1: [BLUE], 2: [BLUE, VERMILION], 3: [BLUE, GREEN, VERMILION]}

_FIRST_FIELD_SQL = """
    select plate, well, field from cells semi join well_components using (plate, well)
    where cell_mask is not null and plate = coalesce(?, plate) and well = coalesce(?, well)
        and field = coalesce(?, field)
    order by all limit 1
"""
_CELLS_SQL = """
    select cells.*, value, subpopulation
    from cells inner join cell_subpopulations using (plate, well, source_id, source_row)
    where plate = ? and well = ? and field = ? and readout = ? and subpopulation is not null
"""
_COMPONENT_LABELS_SQL = """
    select format('subpopulation {}: {}', component, component_text(weight, mean))
    from well_components where plate = ? and well = ? and readout = ? order by component
"""


def draw_lifetime_images(planes: Mapping[str, Floats]) -> Figure:
    """Draw a field's intensities, mean lifetimes and redox ratio, as in the paper's figure 4."""
    plane_names = [name for name in _TITLES if name in planes]
    figure = create_figure(3.2, 3.5 * len(plane_names))
    for axes, name in zip(figure.subplots(1, len(plane_names)), plane_names, strict=True):
        finite_values = planes[name][np.isfinite(planes[name])]
        low, high = np.percentile(finite_values, [1, 99]) if len(finite_values) else (0, 1)
        colormap = "gray" if name.endswith("intensity") else HEAT_COLORMAP
        image = axes.imshow(planes[name], colormap, vmin=low, vmax=high, interpolation="nearest")
        figure.colorbar(image, ax=axes, shrink=0.8)
        axes.set(title=_TITLES[name], facecolor="black", xticks=[], yticks=[])
    return figure


def draw_subpopulation_field(
    con: Connection,
    readout: str,
    plate: str | None = None,
    well: str | None = None,
    field: str | None = None,
    cutoff: float | None = None,
) -> Figure:
    """A field's cells, coloured by their well's subpopulations, or by a cutoff."""
    from hetdb.images.masks import read_mask
    from hetdb.images.metabolic import Recording

    field_key = _find_field(con, plate, well, field)
    cells = fetch_records(con, _CELLS_SQL, *field_key, readout)
    if not cells:
        raise InputError(f"{' '.join(field_key)} has no cells with a subpopulation of {readout}.")
    if cutoff is None:
        names = fetch_column(con, _COMPONENT_LABELS_SQL, *field_key[:2], readout)
        groups = [cell["subpopulation"] - 1 for cell in cells]
    else:
        names = [f"up to {cutoff:g}", f"above {cutoff:g}"]
        groups = [int(cell["value"] > cutoff) for cell in cells]
    colours = _COLOURS_BY_GROUP_COUNT[len(names)]

    first_cell = cells[0]
    nuclei = read_mask(first_cell["nucleus_mask"]) if first_cell.get("nucleus_mask") else None
    labels = read_mask(first_cell["cell_mask"], seeds=nuclei)
    channel = _get_photons_channel(first_cell)
    photons = Recording(Path(first_cell["photons_file"]), channel=channel).read_intensity()
    cell_labels = np.array([cell["label"] for cell in cells])
    if photons.shape != labels.shape or not np.isin(cell_labels, labels).all():
        raise InputError(f"{first_cell['cell_mask']} has changed. Run `hetdb metabolic` again.")
    brightness = np.sqrt(np.clip(photons / max(np.percentile(photons, 99), 1), 0, 1))[..., None]
    image = 0.7 * brightness * to_rgb(GREY)
    for group, colour in enumerate(colours):
        mask = np.isin(labels, cell_labels[np.equal(groups, group)])
        image[mask] = (0.35 + 0.65 * brightness[mask]) * to_rgb(colour)

    figure = create_figure(6, 5.5)
    axes = figure.subplots()
    axes.imshow(image, interpolation="nearest")
    axes.set(
        title=f"{field_key[0]} {field_key[1]}, field {field_key[2]}: {readout}",
        xticks=[],
        yticks=[],
    )
    handles = [Patch(color=colour, label=name) for colour, name in zip(colours, names, strict=True)]
    figure.legend(handles=handles, loc="outside lower center")
    return figure


def _get_photons_channel(cell: Mapping[str, float | None]) -> int | None:
    channel = cell.get("photons_channel")
    return None if channel is None else int(channel)


def _find_field(con: Connection, *requested: str | None) -> tuple[str, ...]:
    """Return the first (plate, well, field) that matches `requested` and has subpopulations."""
    if "photons_file" not in read_column_types(con, "cells"):
        raise InputError("no fields were measured here. Load some with `hetdb metabolic`.")
    parameters = [None if part is None else str(part) for part in requested]
    if rows := con.execute(_FIRST_FIELD_SQL, parameters).fetchall():
        return tuple(rows[0])
    name = " ".join(filter(None, parameters))
    field_names = fetch_column(con, "select distinct concat_ws(' ', plate, well, field) from cells")
    raise InputError(
        f'no field "{name}" has subpopulations. Run `hetdb subpopulations`, and check that its '
        f"well has enough cells. {format_suggestions(name, field_names)}"
    )
