import json
from xml.etree import ElementTree

import pandas as pd
import pytest

import hetdb
from tests.screens import get_statuses, load_plates, simulate_plate

REVIEW_FLAGS = ("--reason", "seen", "--by", "facility")


def get_analysed_plates(screen):
    return set(screen.sql("from analysis_plates")["plate"])


def test_accepted_plate_is_analysed_and_needs_no_review_until_it_fails_another_rule(small, cli):
    assert cli("review", small.path, "P0005", "--accept", *REVIEW_FLAGS).status == 0
    assert "P0005" in get_analysed_plates(small)
    result = cli("validate", small.path, "--json")
    verdict = json.loads(result.out)["verdicts"][4]
    assert result.status == 0
    assert (verdict["status"], verdict["review"], verdict["reviewer"]) == (
        "failed",
        "accepted",
        "facility",
    )
    strict = small.validate(min_z_prime=0.999).set_index("plate").loc["P0005"]
    assert strict["needs_review"] and strict["is_new"]


def test_rejected_plate_is_excluded_from_the_analyses_although_it_passed(small):
    verdicts = small.review("P0003", "P0005", decision="reject", reason="wrong cells")
    assert get_statuses(verdicts)["P0003"] == "passed" and not verdicts["needs_review"].any()
    assert get_analysed_plates(small) == {"P0001", "P0002", "P0004", "P0006"}
    verdicts = small.review("P0003", "P0005", decision="clear", reason="mistake")
    assert list(verdicts.query("needs_review")["plate"]) == ["P0005"]
    assert "P0003" in get_analysed_plates(small)


def test_excluding_wells_removes_them_from_the_controls_and_is_reversible(small):
    before = small.sql("from plate_qc order by plate")
    controls = small.sql("select well from layout where plate = 'P0003' and role = 'negative'")
    wells = list(controls["well"][:3])
    verdicts = small.review("P0003", exclude=",".join(wells).lower(), reason="bubbles")
    after = small.sql("from plate_qc order by plate")
    assert list(before["n_signal_wells"] - after["n_signal_wells"]) == [0, 0, 3, 0, 0, 0]
    assert get_statuses(verdicts)["P0003"] == "passed"
    assert not set(wells) & set(small.sql("from analysis_wells where plate = 'P0003'")["well"])
    small.review("P0003", include=wells, reason="only condensation")
    pd.testing.assert_frame_equal(small.sql("from plate_qc order by plate"), before)
    assert len(small.sql("from reviews")) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["P005", "--accept", *REVIEW_FLAGS], 'no plate "P005". Nearest: "P0005"'),
        (["P0005", "--accept"], "--reason"),
        (["P0005", "--accept", "--reject", *REVIEW_FLAGS], "only one of"),
        (["P0005", *REVIEW_FLAGS], "name a plate, and"),
        (["P0005", "--exclude", "A1,Z40", *REVIEW_FLAGS], 'no well "Z40"'),
        (["P0001", "P0002", "--exclude", "A1:P24", *REVIEW_FLAGS], "left as they were"),
    ],
)
def test_invalid_review_records_nothing(small, cli, arguments, message):
    result = cli("review", small.path, *arguments)
    assert result.status == 2 and message in result.err
    assert small.sql("from reviews").empty and small.sql("from excluded_wells").empty
    assert get_statuses(small.status())["P0001"] == "passed"


def test_stale_verdict_cannot_be_accepted(small):
    small.config(min_z_prime=0.999)
    with pytest.raises(hetdb.InputError, match="no present verdict"):
        small.review("P0003", decision="accept", reason="fine yesterday")


def test_new_failures_are_listed_first_and_history_records_when_each_began(
    small, cli, read_code_blocks, tmp_path
):
    weak = {"negative": lambda rng, n: rng.normal(10, 1, n)}
    cells = simulate_plate("P0007", **weak)
    cells[["plate", "well", "role"]].drop_duplicates().to_csv(tmp_path / "m.csv", index=False)
    small.load(cells.drop(columns="role"), layout=tmp_path / "m.csv")
    result = cli("validate", small.path, "--junit", tmp_path / "qc.xml")
    assert result.status == 1
    assert result.out.index("P0007") < result.out.index("Failed before") < result.out.index("P0005")
    root = ElementTree.parse(tmp_path / "qc.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("7", "2")
    assert set(root.attrib) == {"name", "tests", "failures", "errors"}
    assert root.find("testsuite").get("skipped") == "0"
    assert "QC-KS" in root.find(".//testcase[@name='P0005']/failure").get("message")

    first_failure_times = small.sql(read_code_blocks("nightly.md", "sql")[0]).set_index("plate")[
        "began"
    ]
    assert first_failure_times["P0005"] < first_failure_times["P0007"]
    small.review("P0007", decision="reject", reason="no cytokine", by="facility")
    lines = cli("history", small.path, "P0007").out.splitlines()
    assert "failed (signal)" in lines[0] and "rejected (by facility): no cytokine" in lines[1]

    reloaded_cells = simulate_plate("P0007", seed=1, **weak).drop(columns="role")
    small.load(reloaded_cells, replace=True)
    assert small.validate().set_index("plate").loc["P0007", "needs_review"]


def test_change_of_the_automatic_reference_is_logged_and_pin_prevents_it(tmp_path, cli):
    def sample_wide_distribution(rng, n):
        return rng.normal(1000, 500, n).clip(300)

    screen = load_plates(tmp_path, simulate_plate("A1"), simulate_plate("A2"), min_z_prime=-100)
    screen.validate()
    pinned = hetdb.Screen(tmp_path / "pinned" / "screen.duckdb")
    pinned.path.parent.mkdir()
    pinned.path.write_bytes(screen.path.read_bytes())
    assert cli("pin", pinned.path).status == 0

    for target in (screen, pinned):
        load_plates(
            target.path.parent,
            *(simulate_plate(f"B{n}", negative=sample_wide_distribution) for n in range(5)),
        )
    unpinned_log, pinned_log = (cli("validate", target.path).err for target in (screen, pinned))
    assert "the automatic reference moved: it gained B" in unpinned_log
    assert "verdict changed from passed to failed: A1, A2" in unpinned_log
    assert "moved" not in pinned_log and "verdict changed" not in pinned_log
    assert get_statuses(pinned.status())["A1"] == "passed"
