"""Plain SQL, a published file, the report and the browser agree on one screen."""

import io
import re
import urllib.request
from urllib.parse import urlencode

import pandas as pd
import pytest

from tests.assays.simulation import load_screen, simulate_cell_lines
from tests.lab_directory import query_without_hetdb

pytestmark = pytest.mark.slow

# Each plate's status and review, by assay.
EXPECTED_VERDICTS = {
    "HeLa": {
        "P1": ("passed", None),
        "P2": ("passed", "rejected"),
        "P3": ("failed", "accepted"),
        "P4": ("passed", None),
    },
    "U2OS": {
        "P1": ("passed", None),
        "P2": ("passed", None),
        "P3": ("passed", None),
        "P4": ("failed", None),
    },
}
ANALYSED_PLATES = {"HeLa": {"P1", "P3", "P4"}, "U2OS": {"P1", "P2", "P3"}}
EXCLUDED_WELL = ("P1", "B02")


def build_screen(directory):
    """Return a reviewed screen with hits, and the wells that each assay's analyses must use."""
    cells = simulate_cell_lines(("P1", "P2", "P3", "P4"))
    for plate, assay in (("P3", "HeLa"), ("P4", "U2OS")):
        is_faulty = (cells["plate"] == plate) & (cells["cell_line"] == assay)
        cells.loc[is_faulty & (cells["treatment"] == "stattic"), "signal"] *= 9
    screen = load_screen(directory, cells, reference="P1", max_qc_ks=0.5)
    screen.review(EXCLUDED_WELL[0], exclude=EXCLUDED_WELL[1], reason="a bubble")
    screen.validate()
    screen.review("P2", decision="reject", assay="HeLa", reason="mould")
    screen.review("P3", decision="accept", assay="HeLa", reason="only the inhibitor is old")
    screen.hits()
    wells = {
        assay: {
            key
            for key in zip(group["plate"], group["well"], strict=True)
            if key[0] in ANALYSED_PLATES[assay] and key != EXCLUDED_WELL
        }
        for assay, group in cells.groupby("cell_line")
    }
    return screen, wells


def read_sql_answers(path, assay):
    def fetch_rows(query):
        return query_without_hetdb(path, f"{query} readout = 'signal [{assay}]'")

    verdicts = fetch_rows("select distinct plate, status, review from well_results where")
    wells = fetch_rows("select plate, well, mean from well_results where is_analysed and")
    assert {row[:2] for row in wells} == set(
        fetch_rows("select plate, well from analysis_wells where")
    )
    return {
        "verdicts": {row[0]: row[1:] for row in verdicts},
        "means": {row[:2]: row[2] for row in wells},
        "hit_wells": set(fetch_rows("select plate, well from hit_wells where")),
        "hits": dict(fetch_rows("select replicate_group, mean_z from hits where")),
    }


def read_browser_answers(browser, assay):
    def download_wells(**parameters):
        query = urlencode({"readout": f"signal [{assay}]", **parameters})
        with urllib.request.urlopen(f"{browser.url}selection.csv?{query}") as response:
            return pd.read_csv(io.BytesIO(response.read())).set_index(["plate", "well"])

    wells, hit_wells = download_wells(), download_wells(hit="any")
    with_failed = download_wells(failed=1).astype(object)
    with_failed = with_failed.where(with_failed.notna(), None)
    return {
        "verdicts": {row.Index[0]: (row.status, row.review) for row in with_failed.itertuples()},
        "means": wells["mean"].to_dict(),
        "hit_wells": set(hit_wells.index),
        "hits": hit_wells.set_index("replicate_group")["mean_z"].to_dict(),
    }


def read_report_answers(path, assay):
    def read_table(heading):
        table = re.search(f"<h3>{heading}</h3>.*?<table>(.*?)</table>", chapter, re.DOTALL)[1]
        names, *rows = (
            [re.sub("<[^>]*>", "", cell).strip() for cell in re.split(r"<t[dh]\b[^>]*>", row)[1:]]
            for row in re.split(r"<tr\b[^>]*>", table)[1:]
        )
        return pd.DataFrame(rows, columns=names)

    chapter = path.read_text(encoding="utf-8").partition(f"<h2>signal [{assay}]</h2>")[2]
    plates, hits = read_table("Every plate"), read_table("Hits")
    verdicts = [re.findall("[a-z]+", text) for text in plates["Verdict"]]
    return {
        "verdicts": {
            plate: (words[-1], words[0] if words[1:] else None)
            for plate, words in zip(plates["Plate"], verdicts, strict=True)
        },
        "hit_wells": set(re.findall(r"(P\d) (\w+)", " ".join(hits["wells"]))),
        "hits": {
            name: float(text.replace("−", "-"))
            for name, text in zip(hits["treatment"], hits["mean z"], strict=True)
        },
    }


def test_every_output_has_the_same_verdicts_wells_and_hits(tmp_path):
    screen, expected_wells = build_screen(tmp_path)
    (published_path,) = screen.publish(tmp_path / "published.duckdb")
    report_path = screen.report()
    for assay, verdicts in EXPECTED_VERDICTS.items():
        expected = read_sql_answers(screen.path, assay)
        assert expected["verdicts"] == verdicts
        assert expected["means"].keys() == expected_wells[assay]
        assert len(expected["hits"]) >= 3

        assert read_sql_answers(published_path, assay) == expected

        report = read_report_answers(report_path, assay)
        assert report["verdicts"] == verdicts
        assert report["hit_wells"] == expected["hit_wells"]
        assert report["hits"] == pytest.approx(expected["hits"], rel=0.005)

        with screen.browse(port=0) as browser:
            page = read_browser_answers(browser, assay)
        assert page["verdicts"] == {
            plate: verdict for plate, verdict in verdicts.items() if verdict[1] != "rejected"
        }
        assert page["hit_wells"] == expected["hit_wells"]
        for name in ("means", "hits"):
            assert page[name] == pytest.approx(expected[name])
