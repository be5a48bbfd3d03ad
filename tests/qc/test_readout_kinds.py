"""Good plates pass on readouts and controls of every kind; reasons describe the actual fault."""

import numpy as np
import pandas as pd
import pytest

from tests.screens import load_plates, read_failed_rules, simulate_plate

ROLES = ("negative", "positive", "sample")


def build_plate(name, gain=1.0, level=85, background=5, **roles):
    """Return a plate whose cells have an intensity, a percentage and a subtracted background."""
    rng = np.random.default_rng(list(name.encode()))
    cells = simulate_plate(name, cells=200, **dict.fromkeys(ROLES[2:]) | roles)
    is_signal = cells["role"] == "negative"
    noise = rng.normal(size=len(cells))
    return cells.assign(
        signal=gain * cells["signal"],
        percent=(np.where(is_signal, level, 10) + 20 * noise).clip(0, 100),
        subtracted=np.where(is_signal, 300, background) + 15 * noise,
    )


def select_row(screen, table, plate_name, readout):
    query = f"from {table} where plate = ? and readout = ?"
    return screen.sql(query, plate_name, readout).iloc[0]


@pytest.fixture(scope="module")
def screen(tmp_path_factory):
    toxic = build_plate("toxic")
    toxic = toxic[(toxic["role"] != "positive") | (toxic.groupby("well").cumcount() < 10)]
    plates = [
        build_plate("reference"),
        build_plate("bright", gain=10, level=100, background=-4),
        build_plate("weak", level=45),
        toxic,
        build_plate("sparse").groupby("well").head(10),
        build_plate("leaky", positive=lambda rng, n: rng.normal(215, 20, n)),
        build_plate("very_leaky", positive=lambda rng, n: rng.normal(400, 20, n)),
        build_plate("unseparated", positive=lambda rng, n: rng.normal(1040, 150, n)),
        build_plate("blank").assign(percent=np.nan),
    ]
    readouts = ["signal", "logarithm=log10(signal)", "percent", "subtracted"]
    directory = tmp_path_factory.mktemp("readout-kinds")
    screen = load_plates(directory, *plates, readout=readouts, reference="reference")
    screen.validate()
    return screen


def test_percentage_is_not_scaled_and_only_a_large_change_of_level_fails(screen):
    assert select_row(screen, "plate_qc", "bright", "percent")["scale"] == 1
    assert select_row(screen, "plate_status", "bright", "percent")["status"] == "passed"
    assert "QC-KS" in select_row(screen, "plate_status", "weak", "percent")["reasons"]


def test_logarithm_is_shifted_and_has_no_limit_on_signal_to_background(screen):
    constants = select_row(screen, "plate_constants", "bright", "logarithm")
    assert (constants["scale"], constants["shift"]) == (1, pytest.approx(-1, abs=0.01))
    assert not select_row(screen, "plate_qc", "bright", "logarithm")["signal_to_background_applies"]


def test_background_below_zero_passes(screen):
    assert select_row(screen, "plate_qc", "bright", "subtracted")["background_mean"] < 0
    assert "bright" not in read_failed_rules(screen)


def test_cytotoxic_control_counts_unless_the_other_control_is_sparse_too(screen):
    wells = screen.sql("from well_metrics where plate = 'toxic' and readout = 'signal'")
    means = wells.groupby("role")["raw_mean"]
    expected = 1 - 3 * means.std().sum() / abs(np.diff(means.mean()).item())
    assert select_row(screen, "plate_qc", "toxic", "signal")["z_prime"] == pytest.approx(expected)
    assert wells.query("role == 'positive'")["qe"].isna().all()
    assert "toxic" not in read_failed_rules(screen)
    assert {"signal_control", "background_control"} <= read_failed_rules(screen)["sparse"]


def test_limit_from_one_plate_only_warns_about_a_near_miss(screen):
    near_miss = select_row(screen, "plate_status", "leaky", "signal")
    assert near_miss["status"] == "passed" and "is below 5, a limit that" in near_miss["warnings"]
    assert "is below 5" in select_row(screen, "plate_status", "very_leaky", "signal")["reasons"]


def test_reasons_say_what_happened(screen):
    reasons = select_row(screen, "plate_status", "unseparated", "signal")["reasons"]
    assert "not separated" in reasons and "wrong way round" not in reasons
    reasons = select_row(screen, "plate_status", "blank", "percent")["reasons"]
    assert reasons == "the readout has no values: none of its 3,200 cells has a value"
    assert pd.isna(select_row(screen, "plate_status", "blank", "signal")["reasons"])
