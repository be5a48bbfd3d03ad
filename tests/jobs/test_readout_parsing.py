import numpy as np
import pytest

from hetdb.errors import InputError
from tests.screens import load_plates, simulate_plate


@pytest.fixture(scope="module")
def cells():
    frame = simulate_plate("A", wells=2)
    frame.loc[0, "signal"] = 0
    unusual_columns = {
        "FITC-A": 2.0,
        "a=b [µm²]": 3.0,
        'x"; drop table plates; --': 4.0,
        "label": "text",
    }
    return frame.assign(**unusual_columns)


@pytest.fixture(scope="module")
def screen(cells, tmp_path_factory):
    return load_plates(tmp_path_factory.mktemp("readouts"), cells)


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("SIGNAL ", "signal", lambda x: x),
        ("FITC-A", "FITC-A", lambda x: x * 0 + 2),
        ("a=b [µm²]", "a=b [µm²]", lambda x: x * 0 + 3),
        ("it's=x\"; drop table plates; --", None, None),
        ('x"; drop table plates; --', 'x"; drop table plates; --', lambda x: x * 0 + 4),
        ("short = FITC-A", "short", lambda x: x * 0 + 2),
        ('ratio=signal / "FITC-A"', "ratio", lambda x: x / 2),
        ('inverse="FITC-A" / signal', "inverse", lambda x: 2 / x.where(x > 0)),
        ("ln(signal) -- natural", "ln(signal) -- natural", lambda x: np.log(x.where(x > 0))),
        ("sum=round(signal + 1 - 2 * 3, 9)", "sum", lambda x: x - 5),
        ("signal >= 500", "signal >= 500", lambda x: (x >= 500) * 1.0),
        ("signal = 0", "signal = 0", lambda x: (x == 0) * 1.0),
        ("hit=label = 'text'", "hit", lambda x: x * 0 + 1),
    ],
)
def test_a_readout_is_a_column_or_an_expression(screen, cells, text, name, expected):
    if name is None:
        with pytest.raises(InputError):
            screen.config(readout=text)
        return
    screen.config(readout=text)
    values = screen.sql("select readout, value from readout_values order by source_row")
    assert set(values["readout"]) == {name}
    np.testing.assert_allclose(values["value"], expected(cells["signal"]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("signl", 'not a column.*Nearest: "signal"'),
        ("FITC-B", 'not a column.*Nearest: "FITC-A"'),
        ("signal mean", "not a column"),
        ("ln(signl)", 'uses "signl".*Nearest: "signal"'),
        ("label", "not numbers"),
        ("[signal, 1]", "not numbers"),
        ("to_days(signal::int)", "not numbers"),
        ("nope(signal)", "cannot be computed"),
        ("signal / avg(signal)", "calls avg"),
        ("signal / avg(signal) over ()", "one cell"),
        ("signal * (select 2)", "one cell"),
        ("signal * random()", "calls random"),
        ("unnest([signal, 1])", "calls unnest"),
        ("nnrm([signal])", "calls nnrm"),
        ("signal) from cells; drop table plates; select (1", "not a column"),
        ("1 + 1", "not a column"),
    ],
)
def test_an_invalid_readout_raises_with_the_cause_and_changes_nothing(screen, text, cause):
    before = screen.config()
    with pytest.raises(InputError, match=cause):
        screen.config(readout=text)
    assert screen.config() == before
