import pytest

from hetdb.errors import InputError
from hetdb.settings import Settings
from hetdb.settings.options import merge_options

TWO_READOUTS = Settings().merge_changes(
    {
        "readouts": {
            "a": {"expression": "a", "reference": ["P1"], "positive": "x"},
            "b.mean": {"expression": "b", "reference": ["P2"]},
        }
    }
)


def test_any_setting_can_be_given_as_text():
    options = {
        "publishing.report": "false",
        "checks.bounded_readouts": "angle",
        "layout.replicate_columns": "line",
        "positive": "true",
    }
    settings = merge_options(Settings(), None, options)
    assert settings.publishing.report is False
    assert settings.checks.bounded_readouts == ("angle",)
    assert settings.layout.replicate_columns == ("line",)
    assert settings.positive == "true"


def test_one_key_of_one_readout_changes_and_the_others_are_kept():
    options = {"readouts.b.mean.min_z_prime": "0.1", "readouts.a.positive": None}
    settings = merge_options(TWO_READOUTS, None, options)
    assert [settings.resolve_readout(name).min_z_prime for name in settings.readouts] == [0.3, 0.1]
    readout = settings.resolve_readout("a")
    assert (readout.positive, readout.reference) == (None, ("P1",))
    assert list(merge_options(TWO_READOUTS, None, {"readouts.a": None}).readouts) == ["b.mean"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"readouts.c.min_cells": "9"}, 'no readout "c"'),
        ({"readouts.a.min_cell": "9"}, 'Nearest: "min_cells"'),
        ({"min_cells": "9" * 20}, "min_cells.*less than"),
        ({"checks": "1"}, "should be a table"),
        ({"checks": "1", "checks.min_ssmd": 2}, "should be a table"),
    ],
)
def test_an_invalid_setting_raises_with_the_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        merge_options(TWO_READOUTS, None, options)


@pytest.mark.parametrize(("reference", "expected"), [("P3", ("P3",)), (None, ())])
def test_a_reference_for_the_screen_replaces_pinned_ones(reference, expected):
    settings = merge_options(TWO_READOUTS, None, {"reference": reference})
    assert {settings.resolve_readout(name).reference for name in settings.readouts} == {expected}


def test_a_change_that_a_readout_overrides_logs_a_warning(caplog):
    assert merge_options(TWO_READOUTS, None, {"positive": "y"}).resolve_readout("a").positive == "x"
    assert "positive does not apply to a," in caplog.text
