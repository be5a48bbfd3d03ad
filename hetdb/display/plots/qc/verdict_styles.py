"""How figures show a plate's verdict together with its review."""

from typing import NamedTuple

from hetdb.display import colours
from hetdb.display.plots.qc.readout_data import PlateRow, get_reviewed_status


class VerdictStyle(NamedTuple):
    """`symbol` precedes the plate's name, so that a reader needs no colour."""

    legend: str
    marker: str
    marker_size: float
    marker_colour: str
    fill_colour: str
    symbol: str = ""
    text_colour: str = colours.DARK_GREY


VERDICT_STYLES = {
    "passed": VerdictStyle("passed", "o", 4.5, colours.BLUE, colours.SKY_BLUE),
    "unchecked": VerdictStyle("unchecked", "s", 4.5, colours.GREY, "#b8c2cc"),
    "failed": VerdictStyle(
        "failed, on any rule",
        *("X", 7, colours.VERMILION, colours.VERMILION),
        *("✕ ", colours.FAILED_TEXT_COLOUR),
    ),
    "accepted": VerdictStyle("✓ failed, but accepted", "D", 5, colours.GREEN, colours.GREEN, "✓ "),
    "rejected": VerdictStyle("⊘ rejected", "v", 6.5, colours.DARK_GREY, colours.PURPLE, "⊘ "),
}


def get_verdict_style(plate: PlateRow) -> VerdictStyle:
    """Return the style of `plate`. A row with no status, such as the reference, has no symbol."""
    return VERDICT_STYLES[get_reviewed_status(plate) or "passed"]
