import json

import pytest

from hetdb.errors import InputError
from tests.screens import get_statuses, read_failed_rules

UNKNOWN_COLUMN_CONDITION = {"type": "nullity", "column": {"name": "zprime"}, "is_null": False}


def write_suite(path, table="plate_qc", *expectations):
    documents = [{"type": f"expect_column_{kind}", **fields} for kind, fields in expectations]
    path.write_text(
        json.dumps({"name": path.stem, "meta": {"table": table}, "expectations": documents})
    )
    return path


def build_range_expectation(column, severity="critical", **bounds):
    return "values_to_be_between", {"kwargs": {"column": column, **bounds}, "severity": severity}


def test_custom_suite_on_wells_fails_only_their_plates_until_it_is_removed(
    small, cli, read_code_blocks, tmp_path
):
    fullest_well = small.sql("from well_metrics order by n_cells desc limit 1").iloc[0]
    path = tmp_path / "crowding.json"
    path.write_text(
        read_code_blocks("nightly.md", "json")[0].replace("5000", str(fullest_well["n_cells"] - 1))
    )
    crowded = set(
        small.sql("from well_metrics where n_cells = ?", int(fullest_well["n_cells"]))["plate"]
    )
    result = cli("validate", small.path, "--suite", path, "--data-docs", tmp_path / "docs")
    assert f"is overgrown, with {fullest_well['n_cells']} cells" in result.out
    assert {p for p, rules in read_failed_rules(small).items() if "crowding" in rules} == crowded
    assert "crowding" in (tmp_path / "docs" / "index.html").read_text(encoding="utf-8")
    (page,) = (tmp_path / "docs" / "validations" / "qc_ks").rglob("*.html")
    assert "P0005" in page.read_text(encoding="utf-8")

    path.unlink()
    result = cli("validate", small.path)
    assert result.status == 2 and "--no-suites" in result.err
    cli("validate", small.path, "--no-suites")
    assert list(read_failed_rules(small)) == ["P0005"]


def test_a_null_never_passes_and_a_warning_does_not_mask_a_failure(small, tmp_path):
    small.sql(
        "create table lots as select plate, if(plate = 'P0002', null, plate[5]::int) as age"
        " from plates",
        write=True,
    )
    rules = (
        build_range_expectation("age", "warning", max_value=2),
        build_range_expectation("age", max_value=5),
    )
    verdicts = small.validate(suite=write_suite(tmp_path / "lot.json", "lots", *rules)).set_index(
        "plate"
    )
    assert list(verdicts.query("status == 'failed'").index) == ["P0002", "P0005", "P0006"]
    assert verdicts.loc["P0002", "reasons"] == "lot.age is undefined"
    assert "lot.age is 3" in verdicts.loc["P0003", "warnings"]


def test_a_rule_on_cell_count_scores_fails_their_plates_at_every_validation(
    found_file, copy_screen, cli, tmp_path
):
    screen = copy_screen(found_file)
    condition = {"type": "comparison", "column": {"name": "readout"}, "operator": "=="}
    rule = build_range_expectation(
        "well_value", max_value=0, row_condition=condition | {"parameter": "cell_count"}
    )
    path = write_suite(tmp_path / "counts.json", "well_scores", rule)
    for _ in range(2):
        result = cli("validate", screen.path, "--suite", path)
        assert result.status == 1 and "(cell_count)" in result.out
        assert list(screen.status()["status"]) == ["failed"] * 6


def test_a_suite_that_cannot_run_is_refused_when_it_is_added(small, tmp_path):
    small.sql("create view notes as from read_text('notes.txt') as notes(plate)", write=True)
    small.sql("create view own_status as from plate_status", write=True)
    for table, kind, options, message in [
        ("plate_qc", "values_to_be_increasing", {}, "cannot run expect_column_values_to_be_inc"),
        ("plate_qc", "values_to_match_regex", {"regex": "(?=P)"}, "could not run"),
        ("own_status", "values_to_be_unique", {}, "depends on the verdicts"),
        ("notes", "values_to_be_unique", {}, "can access files"),
    ]:
        rule = kind, {"kwargs": {"column": "plate", **options}}
        with pytest.raises(InputError, match=message):
            small.config(suite=write_suite(tmp_path / "own.json", table, rule))
        assert "suites = []" in small.config()


def test_adding_a_suite_makes_plates_unchecked(small, tmp_path):
    small.config(
        suite=write_suite(
            tmp_path / "own.json", "plate_qc", build_range_expectation("scale", max_value=9)
        )
    )
    assert set(small.status()["status"]) == {"unchecked"}


@pytest.mark.parametrize(
    ("name", "table", "rule", "message"),
    [
        ("own", "plate_qc", build_range_expectation("zprime", max_value=1), "zprime"),
        (
            "own",
            "plate_qc",
            build_range_expectation("scale", max_value=1, row_condition=UNKNOWN_COLUMN_CONDITION),
            "zprime",
        ),
        ("own", "plate_cq", build_range_expectation("scale", max_value=1), "no such table"),
        ("own", "readouts", build_range_expectation("qe_bins", max_value=1), 'no column "plate"'),
        (
            "own",
            "analysis_plates",
            build_range_expectation("plate", max_value=1),
            "depends on the verdicts",
        ),
        ("own", "plate_qc", ("to_be_nice", {"kwargs": {}}), "own.json"),
        ("z_prime", "plate_qc", build_range_expectation("scale", max_value=1), "already a suite"),
    ],
)
def test_invalid_suite_is_an_input_error_and_not_a_failed_plate(
    small, cli, tmp_path, name, table, rule, message
):
    result = cli(
        "validate", small.path, "--suite", write_suite(tmp_path / f"{name}.json", table, rule)
    )
    assert result.status == 2 and message in result.err
    assert get_statuses(small.status())["P0001"] == "passed"


def test_built_in_suites_give_the_same_verdicts_in_an_external_project(
    small, read_code_blocks, monkeypatch
):
    monkeypatch.chdir(small.path.parent)
    monkeypatch.setenv("GX_ANALYTICS_ENABLED", "false")
    copies = [f"P0005-{number}" for number in range(250)]
    small.sql(
        "insert into plate_qc select plate_qc.* replace (unnest(?) as plate) from plate_qc"
        " where plate = 'P0005'",
        copies,
        write=True,
    )
    for _ in range(2):
        namespace = {}
        exec(read_code_blocks("nightly.md", "python")[0], namespace)
        namespace["source"].get_engine().dispose()
    failed = {
        row["plate"]
        for validation in namespace["result"].run_results.values()
        for result in validation.results
        if result.expectation_config.severity.value == "critical"
        for row in result.result.get("unexpected_index_list") or ()
    }
    assert failed == {"P0005", *copies}
