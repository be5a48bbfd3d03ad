"""The Matplotlib style that all plots share, and creating and saving figures."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogFormatterSciNotation, NullFormatter

from hetdb.display.colours import DARK_GREY, GREY, LIGHT_GREY, PALETTE

type PlotFunction = Callable[..., Figure]

# Inches. A figure this wide fills the report's column at its natural size.
FIGURE_WIDTH = 10.0
# Text is measured in DejaVu Sans. Verdana has similar widths, and is common where that is missing.
FONT_FAMILIES = "'DejaVu Sans', Verdana, sans-serif"

_RC_PARAMS: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.labelcolor": DARK_GREY,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    # Automatic title placement would measure every tick label.
    "axes.titley": 1.0,
    "font.family": "DejaVu Sans",
    "font.size": 8.5,
    "grid.color": LIGHT_GREY,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "svg.fonttype": "none",
    "svg.hashsalt": "hetdb",
    "text.color": DARK_GREY,
    # Names come from users' files, and may contain dollar signs.
    "text.parse_math": False,
    "text.usetex": False,
    "xtick.color": GREY,
    "xtick.labelcolor": DARK_GREY,
    "ytick.color": GREY,
    "ytick.labelcolor": DARK_GREY,
}
_INVALID_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Apply hetdb's rcParams inside the block, and restore the caller's afterwards."""
    with mpl.rc_context(_RC_PARAMS), warnings.catch_warnings():
        # In SVG, the viewer's fonts supply the glyphs that Matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


class StyledFigure(Figure):
    """A figure that applies hetdb's style whenever it is rendered, and displays in a notebook."""

    hover_data: dict[str, Any] | None = None

    def draw(self, renderer: Any) -> None:
        _set_plain_log_formatters(self)
        with use_plot_style():
            super().draw(renderer)

    def savefig(self, *args: Any, **options: Any) -> None:
        _set_plain_log_formatters(self)
        with use_plot_style():
            super().savefig(*args, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=110)
        return buffer.getvalue()


def create_figure(
    height: float, width: float = FIGURE_WIDTH, *, auto_layout: bool = True
) -> Figure:
    """Return an empty figure of `height` and `width` inches.

    `auto_layout` enables constrained layout, which is slow. Without it, the caller positions the
    axes.
    """
    figure = StyledFigure(figsize=(width, height))
    figure.set_layout_engine("constrained" if auto_layout else "none")
    return figure


def attach_hover_data(
    figure: Figure,
    box: Sequence[float],
    plate_names: Sequence[str],
    column_count: int,
    **well_data: Any,
) -> None:
    """Attach the data that report/page.js needs to name the plate under the pointer.

    The plates fill `box` (left, top, width and height in inches) in rows of `column_count`.
    A heat map adds `well_data`: the `tile` geometry, the `wells`' names and their `values`.
    """
    if isinstance(figure, StyledFigure):
        relative_box = [inches / figure.get_size_inches()[i % 2] for i, inches in enumerate(box)]
        figure.hover_data = {
            "box": relative_box,
            "plate_names": plate_names,
            "column_count": column_count,
            **well_data,
        }


def render_svg(figure: Figure) -> str:
    """Return `figure` as an SVG document, with its text as text elements instead of paths."""
    empty_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(document := io.StringIO(), format="svg", metadata=empty_metadata)
    svg = _INVALID_XML_CHARACTERS.sub(" ", document.getvalue())
    return svg.replace("'DejaVu Sans'", FONT_FAMILIES)


def save_figure(figure: Figure, path: Path, file_format: str) -> None:
    """Write `figure` to `path`. `file_format` is "svg", "png" or "pdf"."""
    if file_format == "svg":
        path.write_text(render_svg(figure), encoding="utf-8")
    else:
        figure.savefig(path, format=file_format, dpi=200)


def _set_plain_log_formatters(figure: Figure) -> None:
    """Label logarithmic axes 0.1, 1, 10: the default labels need mathtext, which is disabled."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterSciNotation):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        if isinstance(axis.get_minor_formatter(), LogFormatterSciNotation):
            axis.set_minor_formatter(NullFormatter())
