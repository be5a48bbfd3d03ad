"""The page's Bokeh figures. They are created once, empty, and each can show any `Drawing`."""

from functools import cache
from typing import Any

from bokeh.document import Document
from bokeh.events import SelectionGeometry
from bokeh.models import (
    BoxSelectTool,
    ColumnDataSource,
    CustomJS,
    FixedTicker,
    HoverTool,
    NoOverlap,
    Range1d,
    TapTool,
)
from bokeh.plotting import figure

from hetdb.display.browser.drawing import LAYER_COORDINATES, LAYER_DEFAULTS, SELECTED_COLOUR
from hetdb.display.browser.measures import INDEX_DESCRIPTIONS
from hetdb.display.browser.state import MATRIX_INDICES
from hetdb.display.colours import DARK_GREY, GREY, LIGHT_GREY

_FONT = "system-ui, sans-serif"
_TOOLTIP_HTML = (
    '<div style="white-space: pre-line; max-width: 300px; font-size: 12px">@tooltip</div>'
)
# The pixels left of and below each figure's frame, for its axes; 0 where it has none.
_MARGINS = {
    **dict.fromkeys(INDEX_DESCRIPTIONS, (50, 34)),
    **{f"matrix_{index}": (54, 36) for index in MATRIX_INDICES},
    "doses": (0, 36),
    "curves": (58, 36),
    "maps": (0, 0),
    "chart": (50, 36),
    "histo_box": (58, 22),
    "cumulative": (58, 36),
}


@cache
def build_bokeh_document() -> dict[str, Any]:
    """Return the figures as the JSON of a Bokeh document."""
    bokeh_document = Document()
    for name, margins in _MARGINS.items():
        bokeh_document.add_root(_create_figure(name, *margins))
    return dict(bokeh_document.to_json(deferred=False))


def _create_figure(name: str, left_margin: int, bottom_margin: int) -> Any:
    plot: Any = figure(x_range=Range1d(), y_range=Range1d(), tools="")
    plot.update(
        name=name,
        sizing_mode="stretch_both",
        toolbar_location=None,
        outline_line_color=None,
        min_border_left=left_margin,
        min_border_bottom=bottom_margin,
        min_border_top=6,
        min_border_right=12 if left_margin else 0,
        center=[],
    )
    for axis, axis_name, margin in (
        (plot.xaxis[0], "x", bottom_margin),
        (plot.yaxis[0], "y", left_margin),
    ):
        axis.update(name=f"{name}.{axis_name}", visible=margin > 0, **_build_axis_style())
    box_renderer = _add_layers(plot, name)
    plot.add_tools(
        HoverTool(renderers=[box_renderer], tooltips=_TOOLTIP_HTML, limit=1, attachment="vertical")
    )
    if name in INDEX_DESCRIPTIONS:
        select_tool = BoxSelectTool(renderers=[], dimensions="width")
        select_tool.overlay.update(fill_color=SELECTED_COLOUR, fill_alpha=0.15, line_color=None)
        plot.add_tools(select_tool)
        plot.toolbar.active_drag = select_tool
        plot.js_on_event(SelectionGeometry, _create_js_callback(f"handleDrag('{name}', cb_obj)"))
    else:
        tap_callback = _create_js_callback("handleTap(cb_data.source)")
        plot.add_tools(TapTool(renderers=[box_renderer], behavior="inspect", callback=tap_callback))
    return plot


def _create_js_callback(call: str) -> CustomJS:
    return CustomJS(code=f"window.hetdb.{call}", module=False)


def _build_axis_style() -> dict[str, Any]:
    return {
        "ticker": FixedTicker(ticks=[]),
        "axis_line_color": LIGHT_GREY,
        "major_tick_line_color": GREY,
        "major_tick_in": 0,
        "major_tick_out": 3,
        "major_label_standoff": 2,
        "major_label_text_color": DARK_GREY,
        "major_label_text_font": _FONT,
        "major_label_text_font_size": "10px",
        "major_label_policy": NoOverlap(min_distance=4),
        "axis_label_standoff": 3,
        "axis_label_text_color": DARK_GREY,
        "axis_label_text_font": _FONT,
        "axis_label_text_font_size": "11px",
        "axis_label_text_font_style": "normal",
    }


def _add_layers(plot: Any, name: str) -> Any:
    """Add a glyph for each of a drawing's layers, and return the boxes' renderer."""

    def create_source(layer: str) -> ColumnDataSource:
        columns = (*LAYER_COORDINATES[layer], *LAYER_DEFAULTS[layer])
        return ColumnDataSource({column: [] for column in columns}, name=f"{name}.{layer}")

    plot.quad(
        *("left", "right", "top", "bottom"),
        fill_color="fill",
        line_color=None,
        fill_alpha="alpha",
        source=create_source("boxes"),
    )
    plot.patches(
        "x",
        "y",
        fill_color="fill",
        fill_alpha="alpha",
        line_color=None,
        source=create_source("polygons"),
    )
    plot.multi_line(
        "x",
        "y",
        line_color="colour",
        line_width="width",
        line_dash="dash",
        source=create_source("lines"),
    )
    plot.scatter(
        *("x", "y"),
        size="size",
        marker="marker",
        fill_color="colour",
        fill_alpha="alpha",
        line_color="edge",
        line_alpha="alpha",
        source=create_source("points"),
    )
    plot.text(
        *("x", "y"),
        text="text",
        text_color="colour",
        text_align="align",
        text_baseline="baseline",
        text_font_style="style",
        text_font={"value": _FONT},
        text_font_size="10.5px",
        source=create_source("texts"),
    )
    for renderer in plot.renderers:
        renderer.update(selection_glyph=None, nonselection_glyph=None, muted_glyph=None)
    return plot.renderers[0]
