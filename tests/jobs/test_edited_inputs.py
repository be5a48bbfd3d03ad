"""hetdb's own readers and outputs follow edited files, removals and reviews."""

import pytest

import hetdb
from hetdb.errors import InputError, UnavailableError
from tests.jobs.test_stale_results import ALL_PASSED, MEASURED_PLATES_QUERY, write_suite
from tests.lab_directory import query_without_hetdb

STATUS_QUERY = "select plate, status from plate_status"


def write_plate_map(lab, path, plate, treatment):
    header, *lines = lab.map_path.read_text().replace("drug", treatment).splitlines()
    path.write_text("\n".join([f"plate,{header}", *(f"{plate},{line}" for line in lines)]))


def count_rows(lab, table):
    return len(lab.screen.sql(f"from {table}"))


def test_a_read_only_connection_omits_only_the_plates_of_an_edited_map(lab):
    write_plate_map(lab, path := lab.root / "P2.csv", "P2", "first")
    lab.screen.validate(layout=path)
    write_plate_map(lab, path, "P2", "second")
    with hetdb.connect(lab.screen.path, read_only=True) as con:
        assert con.execute(MEASURED_PLATES_QUERY).fetchall() == [("P1",), ("R",)]
        assert con.execute("from treatments").fetchall() == []
        assert dict(con.execute(STATUS_QUERY).fetchall())["P2"] == "unchecked"
        write_plate_map(lab, path, "P2", "third")
        with pytest.raises(UnavailableError, match=r"P2\.csv was edited.*cannot be withdrawn"):
            lab.screen.sql("from treatments")


def test_an_invalid_edited_map_withdraws_every_result_until_it_is_restored(lab):
    lab.map_path.write_text("")
    assert (count_rows(lab, "well_metrics"), count_rows(lab, "cells")) == (0, 3 * 24 * 60)
    lab.screen.sql("create table notes (note varchar)", write=True)
    assert lab.query("from well_metrics") == []
    lab.write_map()
    assert lab.screen.refresh().empty
    assert count_rows(lab, "well_metrics") == 3 * 24


def test_an_edited_or_added_suite_withdraws_only_what_follows_the_verdicts(lab):
    (directory := lab.root / "suites").mkdir()
    write_suite(directory / "first.json", max_cells=90)
    for name in ("first", "second"):
        lab.screen.validate(suite=directory)
        assert count_rows(lab, "treatments") == 3
        write_suite(directory / f"{name}.json", max_cells=80)
        assert (count_rows(lab, "treatments"), count_rows(lab, "well_metrics")) == (0, 3 * 24)
        assert set(lab.read_status_column().values()) == {"unchecked"}


def test_a_map_added_to_a_directory_of_maps_is_read(lab):
    (directory := lab.root / "maps").mkdir()
    write_plate_map(lab, directory / "one.csv", "P1", "first")
    lab.screen.validate(layout=directory)
    write_plate_map(lab, directory / "two.csv", "P2", "second")
    assert lab.screen.sql(MEASURED_PLATES_QUERY)["plate"].tolist() == ["P1", "R"]
    treatments = dict(lab.query("select plate, treatment from layout where well = 'A03'"))
    assert treatments == {"R": "drug", "P1": "first", "P2": "second"}


def test_the_score_baseline_unchecks_plates_only_if_there_is_a_custom_suite(lab):
    lab.screen.config(**{"findings.score_baseline": "samples"})
    assert lab.read_status_column() == ALL_PASSED
    write_suite(suite := lab.root / "crowding.json", max_cells=90)
    lab.screen.validate(suite=suite)
    lab.screen.config(**{"findings.score_baseline": "negative"})
    assert set(lab.read_status_column().values()) == {"unchecked"}


@pytest.mark.slow
def test_validate_and_remove_update_the_report_and_the_published_file(lab):
    lab.screen.config(report=True)
    (published,) = lab.screen.publish(lab.root / "published.duckdb")
    report = lab.screen.report()
    lab.screen.validate(min_z_prime=0.9999)
    assert "3 of 3 failed" in report.read_text(encoding="utf-8")
    assert set(dict(query_without_hetdb(published, STATUS_QUERY)).values()) == {"failed"}
    # Without the reference plate, and then without any plate, no result can be computed.
    for plate, remaining in (("P2", {"R", "P1"}), ("R", {"P1"}), ("P1", set())):
        lab.screen.remove(plate)
        assert dict(query_without_hetdb(published, STATUS_QUERY)).keys() == remaining
        assert f" of {len(remaining)} failed" in report.read_text(encoding="utf-8")


def test_a_rejected_plate_leaves_a_named_reference_unless_it_is_the_last(lab):
    def read_reference():
        return lab.screen.sql("from reference_plates order by plate")["plate"].tolist()

    lab.screen.validate(reference=["R", "P1"], include_failed=True)
    lab.screen.review("P1", decision="reject", reason="wrong cells")
    assert read_reference() == ["R"]
    assert lab.read_status_column() == ALL_PASSED
    assert lab.query("from analysis_wells where plate = 'P1'") == []
    lab.screen.review("R", "P2", decision="reject", reason="wrong cells")
    assert read_reference() == ["P1", "R"]
    with pytest.raises(InputError, match=r"every plate was rejected.*plate_status\.$"):
        lab.screen.treatments()


def test_a_note_on_the_reference_is_logged_only_when_it_changes(lab, cli):
    log = cli("validate", lab.screen.path).err
    assert "named reference" not in log and "only with itself" not in log
    assert "1 earlier warning" in log
    log = cli("validate", lab.screen.path, "--min-z-prime", "0.2").err
    assert "Z′ at least 0.2" in log and "named reference" not in log
