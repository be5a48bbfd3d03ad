"""The logicle and arcsinh transforms, polygon gates and the density plot."""

import numpy as np
import pandas as pd
import pytest
from flowutils import transforms
from matplotlib.path import Path

from hetdb import Screen
from hetdb.errors import InputError

CONCAVE_VERTICES = [[0, 0], [900, 50], [450, 400], [800, 950], [100, 700]]


@pytest.fixture(scope="module")
def cells():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.uniform(0, 1000, (600, 2)), columns=["FSC-A", "SSC-A"])
    frame["CD4"] = np.sinh(generator.uniform(-8, 14, 600))
    return frame.assign(plate="P1", well=np.repeat([f"A0{n}" for n in range(1, 7)], 100))


@pytest.fixture(scope="module")
def screen(tmp_path_factory, cells):
    screen = Screen(tmp_path_factory.mktemp("flow") / "s.duckdb")
    readouts = ["scaled=logicle(CD4, w := 1)", "sinh=arcsinh(CD4, 5)"]
    screen.load(cells, readout=readouts, negative="A1:A3", positive="A4:A6")
    gate = {"x": "FSC-A", "y": "SSC-A", "vertices": CONCAVE_VERTICES}
    screen.filter(apply=True, gates={"live": gate})
    return screen


@pytest.mark.parametrize(
    ("t", "w", "m", "a"), [(262144, 0.5, 4.5, 0), (1e4, 2, 4, 0), (4e6, 1, 5.6, 1), (1e3, 0, 4, 0)]
)
def test_logicle_equals_that_of_flowutils(screen, cells, t, w, m, a):
    query = f"select logicle(CD4, t := {t}, w := {w}, m := {m}, a := {a}) as y from cells"
    actual = screen.sql(f"{query} order by source_row")["y"]
    expected = transforms.logicle(cells["CD4"].to_numpy(copy=True), None, t=t, m=m, w=w, a=a)
    assert np.allclose(actual, expected, rtol=0, atol=1e-12)


def test_invalid_parameters_give_null(screen):
    assert screen.sql("select logicle(1, w := 3), arcsinh(1, 0)").isna().all(axis=None)


def test_a_transformed_readout_has_the_cells_inside_the_gate(screen, cells):
    is_inside = Path(CONCAVE_VERTICES).contains_points(cells[["FSC-A", "SSC-A"]])
    values = screen.sql(
        "select value from readout_values where readout = 'sinh' order by source_row"
    )
    assert np.allclose(values["value"], np.arcsinh(cells["CD4"][is_inside] / 5))


def test_the_density_plot_counts_every_cell_and_draws_the_gate(screen, cells):
    is_inside = Path(CONCAVE_VERTICES).contains_points(cells[["FSC-A", "SSC-A"]])
    axes = screen.plot("density", x="SSC-A", y="FSC-A").axes[0]
    assert axes.images[0].get_array().sum() == len(cells)
    assert axes.patches[0].get_xy()[:-1, ::-1].tolist() == CONCAVE_VERTICES
    assert axes.texts[0].get_text() == f"live: {is_inside.mean():.1%}"
    with pytest.raises(InputError, match='no gate "dead"'):
        screen.plot("density", gate="dead")
