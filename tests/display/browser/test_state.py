import pytest
from hypothesis import given
from hypothesis import strategies as st

from hetdb.display.browser.measures import compute_round_ceiling, format_compact, format_exact
from hetdb.display.browser.state import PageState, encode_link

name_strategy = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1)


@given(st.lists(name_strategy, unique=True, max_size=5))
def test_any_names_round_trip_through_the_query_string_and_toggle_off(compounds):
    state = PageState()
    for name in compounds:
        state = state.apply_change(encode_link(toggle_compound=name))
    assert PageState(state.query_string).compounds == compounds
    for name in compounds:
        state = state.apply_change(encode_link(toggle_compound=name))
    assert state.query_string == ""


def test_new_selection_resets_the_opened_well_and_page_numbers():
    state = PageState("qe=0,1&plate=P1&well=A01&maps_page=3&heat=sd").apply_change("nnrm=0.2,")
    assert state.query_string == "qe=0,1&nnrm=0.2,&heat=sd"
    assert state.ranges == {"qe": (0, 1), "nnrm": (0.2, None)}


def test_reversed_range_bounds_are_swapped():
    assert PageState("pct_active=55,45").ranges == {"pct_active": (45, 55)}


@given(st.floats(1e-9, 1e9))
def test_round_ceiling_is_slightly_greater_and_exact_format_round_trips(number):
    assert number < compute_round_ceiling(number) <= 1.34 * number
    assert float(format_exact(number)) == number


@pytest.mark.parametrize(
    ("number", "text"),
    [(None, "–"), (0.012345, "0.0123"), (999.7, "1,000"), (-15714.2, "-15,714"), (50, "50")],
)
def test_compact_format_has_three_significant_digits(number, text):
    assert format_compact(number) == text
