"""The automatic choice of normalization, on simulated control cells."""

import numpy as np
import pytest

from hetdb.stats.groups import Groups
from hetdb.stats.normalization import is_logarithmic_expression
from hetdb.stats.reference import Controls, Reference


def simulate_controls(draw_cells, plate_count=4, seed=0):
    """Return plates of `draw_cells(rng, cell_count, is_signal, gain)`, with different gains."""
    rng = np.random.default_rng(seed)

    def draw_wells(is_signal, gain):
        return Groups.from_lists([draw_cells(rng, 200, is_signal, gain) for _ in range(8)])

    gains = np.geomspace(0.6, 1.6, plate_count)
    return {
        f"P{index}": Controls(draw_wells(True, gain), draw_wells(False, gain))
        for index, gain in enumerate(gains)
    }


def draw_intensities(rng, cell_count, is_signal, gain):
    return gain * rng.lognormal(7 if is_signal else 5, 0.4, cell_count)


def draw_dna_content(rng, cell_count, is_signal, gain):
    """Return G1 and G2 peaks; the signal control's median is in one or the other."""
    g2_fraction = 0.5 + 0.08 * np.log(gain) if is_signal else 0.1
    return (
        1e5 * gain * (1 + (rng.random(cell_count) < g2_fraction)) * rng.normal(1, 0.05, cell_count)
    )


CASES = {
    "intensity": (draw_intensities, "ratio"),
    "saturated intensity": (lambda *args: draw_intensities(*args).clip(max=2047), "ratio"),
    "saturated at 8 bits": (lambda *args: (draw_intensities(*args) / 8).clip(max=255), "ratio"),
    "intensity from 0 to 1": (lambda *args: draw_intensities(*args) / 65535, "ratio"),
    "log10": (lambda *args: np.log10(draw_intensities(*args)), "shift"),
    "arcsinh": (lambda *args: np.arcsinh(draw_intensities(*args) / 5), "shift"),
    "small values with equal SDs, and a gain": (
        lambda rng, n, is_signal, gain: gain * rng.normal(8 if is_signal else 4, 0.5, n),
        "ratio",
    ),
    "percentage": (
        lambda rng, n, is_signal, gain: rng.normal(85 if is_signal else 10, 15, n).clip(0, 100),
        "none",
    ),
    "count with a median of 8": (
        lambda rng, n, is_signal, gain: rng.poisson(8 if is_signal else 1, n).astype(float),
        "none",
    ),
    "fraction": (
        lambda rng, n, is_signal, gain: rng.normal(0.8 if is_signal else 0.1, 0.2, n).clip(0, 1),
        "none",
    ),
}


@pytest.mark.parametrize(("draw_cells", "expected"), CASES.values(), ids=CASES)
def test_method_suits_the_readout(draw_cells, expected):
    normalization = Reference(simulate_controls(draw_cells), "auto").normalization
    assert (normalization.method, normalization.anchor_percentile) == (expected, 50)
    assert normalization.is_logarithmic == (expected == "shift")


@pytest.mark.parametrize("seed", range(5))
def test_median_between_two_peaks_is_replaced_by_a_quartile(seed):
    plates = simulate_controls(draw_dna_content, seed=seed)

    def compute_worst_qc_ks(method):
        return max(map(np.mean, Reference(plates, method).compute_qc_ks(plates).values()))

    assert compute_worst_qc_ks("auto") < 0.15 < 0.25 < compute_worst_qc_ks("ratio")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("log10(signal)", True),
        ("LN(a / b)", True),
        ('asinh("FITC-A" / 150)', True),
        ("Intensity_Log2_GFP", True),
        ("pow(10, log_signal)", False),
        ("area / log(signal)", False),
        ("Morphology_Analog", False),
        ("Spots_LoG_3", False),
        ("LNCaP_signal", False),
        ("LOGAN", False),
    ],
)
def test_logarithm_is_recognized_in_an_expression(expression, expected):
    assert is_logarithmic_expression(expression) == expected
