"""Colours for plots and pages: Okabe and Ito's palette, which suits colour-blind readers."""

BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
VERMILION = "#d55e00"
SKY_BLUE = "#56b4e9"
PURPLE = "#cc79a7"

DARK_GREY = "#1f2933"
GREY = "#7b8794"
LIGHT_GREY = "#e4e7eb"
# Vermilion is too light for small text.
FAILED_TEXT_COLOUR = "#b04400"

PALETTE = (BLUE, ORANGE, GREEN, PURPLE, SKY_BLUE, VERMILION)
STATUS_COLOURS = {"passed": BLUE, "failed": VERMILION, "unchecked": GREY}
ROLE_COLOURS = {
    "negative": SKY_BLUE,
    "positive": ORANGE,
    "control": PURPLE,
    "sample": GREEN,
    "empty": GREY,
}
# The name of a Matplotlib colormap.
HEAT_COLORMAP = "viridis"
