import numpy as np
import pytest

import hetdb
from hetdb.display.plots import style
from hetdb.display.plots.findings import PLOTS
from hetdb.display.report import finding_sections
from hetdb.errors import InputError
from tests.screens import load_plates, simulate_plate


@pytest.fixture(autouse=True)
def plot_style():
    with style.use_plot_style():
        yield


@pytest.mark.parametrize("name", [name for name in PLOTS if name != "targets"])
def test_each_plot_draws_with_a_labelled_axis(findings_con, name):
    figure = PLOTS[name](findings_con, "signal")
    assert figure.axes[0].has_data()
    assert figure.axes[0].get_ylabel() in style.render_svg(figure)
    assert figure.axes[0].get_ylabel()


def test_a_curve_is_drawn_through_its_wells(findings_con):
    (axes,) = PLOTS["dose_response"](findings_con, "signal", treatment="C00002").axes
    dosed, zero, curve = (line.get_xydata() for line in axes.lines)
    assert (len(dosed), len(zero)) == (60, 64)
    assert np.abs(np.interp(dosed[:, 0], *curve.T) - dosed[:, 1]).mean() < 1000
    with pytest.raises(InputError, match='Nearest: "C00002"'):
        PLOTS["dose_response"](findings_con, "signal", treatment="c00002")


def test_the_report_has_a_section_for_each_analysis_that_was_run(findings_con, small):
    assert len(list(finding_sections.build_sections(findings_con, "signal"))) == 5
    with hetdb.connect(small.path) as con:
        assert list(finding_sections.build_sections(con, "signal")) == []
        with pytest.raises(InputError, match="hetdb hits"):
            PLOTS["hits"](con, "signal")


def test_a_screen_with_no_doses_or_controls_gets_reasons_in_the_report(tmp_path):
    screen = load_plates(tmp_path, simulate_plate("P1", negative=None, positive=None))
    screen.findings()
    with hetdb.connect(screen.path) as con:
        sections = {
            section.title: section.blocks
            for section in finding_sections.build_sections(con, "signal")
        }
    assert "no hits were called" in sections["Hits"][0]
    assert "no sample has a dose" in sections["Dose-response"][0]
