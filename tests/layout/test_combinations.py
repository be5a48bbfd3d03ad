import unicodedata

import numpy as np
import pandas as pd
import pytest

from tests.assays.simulation import WELL_NAMES, load_screen, read_rows

DOSES = (0.01, 0.1, 0.3, 1, 3, 10, 100)
EC50_BY_SECOND_DOSE = {0: 1, 0.5: 3, 2: 0.2}
SECOND_AGENT = "second_agent, second_dose, second_dose_unit"


@pytest.mark.parametrize(
    "header",
    [
        "drug,conc (nM),drug2,conc2 (nM)",
        "Drug A,Conc A (nM),Drug B,Conc B (nM)",
        "drug1,drug1.conc nM,drug2,drug2.conc nM",
        "Compound,Dose (nM),Co-treatment,Co-treatment dose (nM)",
        "Compound,Dose (nM),Second drug,Second dose (nM)",
    ],
)
def test_a_second_agent_is_part_of_the_condition_and_never_a_control(database, header):
    rows = ["A1,DMSO,,DMSO,", "A2,DMSO,,y,0", "A3,DMSO,,y,500", "B1,x,10,y,500", "B2,x,10,y,0"]
    database.add_plates("P1", wells="A1").apply_maps("\n".join([f"well,{header}", *rows]))
    assert database.fetch_layout("role, replicate_group") == [
        *[("negative", "DMSO")] * 2,
        ("sample", "y at 0.5 µM"),
        ("sample", "x at 0.01 µM + y at 0.5 µM"),
        ("sample", "x at 0.01 µM"),
    ]


def test_a_control_that_is_named_or_labelled_excludes_its_combinations(database):
    plate_map = "well,role,drug,drug2\nA1,neg,DMSO,\nA2,neg,DMSO,y\nA3,,x,\nB1,,x,y"
    database.add_plates("P1", wells="A1").apply_maps(plate_map, negative="DMSO", positive="x")
    assert database.fetch_layout("role") == ["negative", "sample", "positive", "sample"]
    database.apply_maps(positive="drug=DMSO & drug2=y")
    assert database.fetch_layout("role") == ["negative", "positive", "sample", "sample"]


def test_an_agent_in_every_well_leaves_the_controls(database):
    database.add_plates("P1", wells="A1").apply_maps("well,drug,drug2\nA1,DMSO,IL-6\nA2,x,IL-6")
    assert database.fetch_layout("role") == ["negative", "sample"]


def simulate_combinations():
    """Return two plates on which 2 µM of drugB alone lowers the signal, and shifts the EC50."""
    rng = np.random.default_rng(0)
    conditions = [*[("DMSO", 0, 0)] * 8, *[("stattic", 0, 0)] * 4, *[("DMSO", 0, 2)] * 2]
    conditions += [("drugA", dose, level) for level in EC50_BY_SECOND_DOSE for dose in DOSES]
    frames = []
    for plate in ("Boîte1", "Boîte2"):
        for well, (drug, dose, level) in zip(WELL_NAMES, conditions, strict=False):
            inhibition = 1 if drug == "stattic" else dose / (dose + EC50_BY_SECOND_DOSE[level])
            mean = (600 if level == 2 else 1000) * (1 - 0.9 * inhibition) * rng.normal(1, 0.005)
            labels = {"plate": plate, "well": well, "drug": drug, "conc (uM)": dose}
            labels |= {"drug2": "drugB", "conc2 (nM)": 1000 * level, "transfer_failure": ""}
            if well == "A01":
                labels["transfer_failure"] = "no fluid"
            values = {"signal": rng.normal(mean, 0.05 * mean, 120), "area": 1.0}
            frames.append(pd.DataFrame(labels | values))
    return pd.concat(frames, ignore_index=True)


def analyze_cells(directory, cells, name):
    # By default, the range of QE depends on every well of the reference plates.
    screen = load_screen(directory, cells, name, qe_range=(0, 1500))
    for method in (screen.treatments, screen.hits, screen.dose_response):
        method(include_failed=True)
    return screen


@pytest.fixture(scope="module")
def combined(tmp_path_factory):
    return analyze_cells(tmp_path_factory.mktemp("combined"), simulate_combinations(), "all")


def test_each_level_of_the_second_agent_has_its_own_curve(combined):
    fits = combined.sql(
        f"select {SECOND_AGENT}, ec50 from dose_response "
        "where treatment = 'drugA' and measure = 'mean' order by second_dose nulls first"
    )
    assert list(fits["ec50"]) == pytest.approx(list(EC50_BY_SECOND_DOSE.values()), rel=0.1)
    assert fits.iloc[1:, :3].to_numpy().tolist() == [["drugB", 0.5, "µM"], ["drugB", 2, "µM"]]
    for relation in ("treatments", "hits"):
        query = f"select second_dose from {relation} where dose = 100 order by 1 nulls first"
        assert list(combined.sql(query)["second_dose"].fillna(0)) == [0, 0.5, 2]


@pytest.mark.parametrize("level", [0.5, 2])
def test_a_combination_gives_what_a_separate_database_would(combined, tmp_path, level):
    cells = simulate_combinations()
    is_control = (cells["drug"] != "drugA") & (cells["conc2 (nM)"] == 0)
    separate = analyze_cells(
        tmp_path, cells[is_control | (cells["conc2 (nM)"] == 1000 * level)], "one"
    )
    for relation in ("treatments", "dose_response"):
        source = f"(from {relation} where second_dose = {level})"
        expected = read_rows(separate, source)
        assert len(expected) > 1
        pd.testing.assert_frame_equal(read_rows(combined, source), expected, rtol=1e-9, atol=1e-9)


def test_a_failed_transfer_is_flagged_and_left_out_until_a_review_includes_it(combined):
    flags = combined.sql("select well, reason from well_flags where flag = 'failed_transfer'")
    assert flags.to_numpy().tolist() == [["A01", "its transfer failed: no fluid"]] * 2
    query = "select plate from analysis_wells where well = 'A01'"
    assert combined.sql(query).empty
    combined.review(unicodedata.normalize("NFD", "Boîte1"), include="A01", reason="By pipette")
    assert list(combined.sql("from excluded_wells")["plate"]) == ["Boîte2"]
