import numpy as np
import pandas as pd
import pytest

import hetdb
from hetdb.analyses.simulated_screen import MECHANISMS, SimulatedScreen
from hetdb.errors import InputError
from tests.screens import load_plates, simulate_plate

LAMIN_B = "lamin_b=Nuclei Selected - Intensity Nucleus Region Exp2Cam1 Mean"
FAULTY_WELLS = {"M07", "N07", "O07", "P07", "O08", "P08"}


def get_last_wells(hits):
    return hits.wells.str[-3:]


def test_lamin_b_selects_the_sample_baseline_and_explains_it(lamin, cli):
    lamin.refresh(readout=LAMIN_B, positive="LMNB1")
    tests = lamin.hits(all=True, include_failed=True).query("readout == 'lamin_b'")
    assert set(tests.baseline) == {"samples"}
    assert tests.hit.count() < 15
    faulty = tests[get_last_wells(tests).isin(FAULTY_WELLS)]
    assert (len(faulty), faulty.hit.count(), faulty.n_flagged_wells.min()) == (6, 0, 1)
    result = cli("hits", lamin.path)
    assert "The baseline is the sample wells: the samples as a whole are unlike" in result.err
    assert "Not hits, but the largest shifts" in result.out
    assert (lamin.hits("negative").readout == "lamin_b").sum() > 300


def test_lamin_a_finds_the_lmna_sirnas_in_the_library(lamin):
    hits = lamin.hits(include_failed=True).query("readout == 'lamin_a'")
    assert not FAULTY_WELLS & set(get_last_wells(hits))
    assert hits.gene_symbol.tolist().count("LMNA") == 2
    assert {"J13", "P09"} <= set(get_last_wells(hits))
    assert len(hits) < 6


def test_the_simulated_screens_active_compounds_are_hits_against_its_controls(findings_con):
    names, mechanisms, _ = SimulatedScreen().simulate_compounds(1)
    is_active = dict(zip(names, np.array(MECHANISMS)[mechanisms] != "inactive", strict=True))
    tests = findings_con.sql(
        "from hit_tests where readout = 'signal' and treatment <= 'C00030'"
    ).df()
    active, called = tests.treatment.map(is_active), tests.hit.notna()
    assert called[active & (tests.dose >= 10)].all()
    assert (~active[called]).mean() < 0.1
    assert set(tests.baseline) == {"negative"}


def test_a_wider_spread_with_the_same_mean_is_a_hit_by_shape_alone(tmp_path):
    cells = simulate_plate(
        "P1", wells=16, cells=300, sample=lambda rng, n: rng.normal(1000, 150, n)
    )
    wide = cells.signal[cells.well == "D03"]
    cells.loc[wide.index, "signal"] = 1000 + 2 * (wide - wide.mean())
    cells.loc[cells.well == "H03", "signal"] -= 200
    hits = load_plates(tmp_path, cells).hits(fdr=0.001)
    assert hits[["wells", "hit", "change"]].to_numpy().tolist() == [
        ["P1 H03", "mean", "lower mean"],
        ["P1 D03", "shape", "wider"],
    ]


def test_each_cell_line_on_a_plate_has_a_separate_baseline(tmp_path):
    cells = simulate_plate(
        "P1", wells=16, positive=None, sample=lambda rng, n: rng.normal(1000, 150, n)
    )
    cells["line"] = np.where(cells.well < "I", "HeLa", "U2OS")
    cells.loc[cells.line == "U2OS", "signal"] *= 3
    cells.loc[cells.well == "B03", "signal"] *= 2
    cells[["well", "role", "line"]].drop_duplicates().to_csv(tmp_path / "map.csv", index=False)
    screen = hetdb.Screen(tmp_path / "screen.duckdb")
    measured = pd.DataFrame(cells[["plate", "well", "signal"]])
    screen.load(measured, layout=tmp_path / "map.csv", replicate_columns=["line"], readout="signal")
    assert screen.hits(fdr=0.001).wells.tolist() == ["P1 B03"]


def test_a_few_samples_with_no_controls_give_a_reason_and_no_hits(tmp_path, cli):
    screen = load_plates(tmp_path, simulate_plate("P1", negative=None, positive=None))
    result = cli("hits", screen.path)
    assert result.status == 0
    assert "no hits were called" in result.err
    assert "--baseline samples" in result.err
    assert len(screen.hits("samples", all=True).query("readout == 'signal'")) == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fdr": 5}, "findings.fdr = 5"),
        ({"min_effect": -1}, "min_effect = -1"),
        ({"target_column": "gene"}, 'no column "gene"'),
        ({"baseline": "dmso"}, "baseline = 'dmso'"),
    ],
)
def test_an_invalid_option_is_named_in_the_error(small, options, message):
    with pytest.raises(InputError, match=message):
        small.hits(**options)
