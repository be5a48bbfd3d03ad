import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import hetdb
from hetdb.display.plots.qc.readout_data import read_readout_data
from hetdb.display.report import page as report
from hetdb.display.report import qc_sections
from hetdb.display.report.blocks import MAX_PRINTED_ROWS
from hetdb.display.report.well_sections import build_well_section
from hetdb.errors import InputError
from tests.screens import load_plates, simulate_plate

MARKUP_NAME = "<img src=x onerror=alert(1)> $\\frac{a$ & 'it' 板"


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser):
    """Return a function that opens a file in Chromium. An error, alert or request fails."""
    page, errors = browser.new_page(viewport={"width": 1200, "height": 900}), []
    for event in ("pageerror", "dialog", "console"):
        page.on(event, errors.append)
    page.on(
        "request", lambda request: request.is_navigation_request() or errors.append(request.url)
    )

    def open_file(path):
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert errors == []


@pytest.fixture(scope="module")
def small_report(small_file, tmp_path_factory):
    return hetdb.Screen(small_file).report(tmp_path_factory.mktemp("report") / "report.html")


def read_report_text(path):
    html = path.read_text(encoding="utf-8")
    return " ".join(re.sub(r"<[^>]*>", " ", html[html.index("<body>") :]).split())


def test_verdicts_precede_the_plots(open_report, small_report):
    page = open_report(small_report)
    assert page.inner_text("h1") == "6 plates: 5 passed, 1 failed"
    failure = page.locator("#verdicts tbody tr").first
    assert re.match(r"P0005\s+QC-KS 0\.\d+ is above", failure.inner_text())
    assert failure.bounding_box()["y"] < 400
    assert page.locator(".readout h3").all_inner_texts()[:4] == [
        "Control chart",
        "Shapes of the controls",
        "Plate heat maps",
        "Passed against failed",
    ]
    assert page.evaluate("document.documentElement.scrollWidth") <= 1200


def test_the_search_covers_every_hit_and_does_not_affect_a_print(open_report, found_file, tmp_path):
    screen = hetdb.Screen(found_file)
    hits = screen.sql("select replicate_group from hits where measurement != 'cell_count'")
    page = open_report(screen.report(tmp_path / "report.html"))
    section = page.locator(".readout section", has=page.locator("h3", has_text="Hits"))
    visible_rows = section.locator("table").first.locator("tbody tr:visible")
    assert visible_rows.count() == len(hits) > MAX_PRINTED_ROWS
    name = visible_rows.last.locator("td").first.inner_text()
    section.locator("input").first.fill(name)
    match_count = hits["replicate_group"].str.contains(name, regex=False).sum()
    assert visible_rows.count() == match_count
    assert section.locator(".match-count").first.inner_text().startswith(f"{match_count} of ")
    page.emulate_media(media="print")
    assert visible_rows.count() == MAX_PRINTED_ROWS
    assert f"The first {MAX_PRINTED_ROWS} of {len(hits)} rows are printed" in section.inner_text()


def test_a_well_is_not_blamed_for_its_replicate_on_a_failed_plate(tmp_path):
    sound_plate = simulate_plate("P1", wells=16)
    sound_plate.loc[sound_plate["well"] == "C03", "signal"] *= 0.3
    failed_plate = simulate_plate("P2", wells=16, positive=lambda rng, n: rng.normal(990, 150, n))
    screen = load_plates(tmp_path, sound_plate, failed_plate, reference="P1")
    screen.validate()
    flags = screen.sql("select plate, well from well_flags where flag = 'replicate_outlier'")
    assert {("P1", "C03"), ("P1", "A02")} <= set(flags.itertuples(index=False, name=None))
    with hetdb.connect(screen.path) as con:
        (section,) = build_well_section(read_readout_data(con)["signal"], max_rows=100)
    assert re.search(r"leave out: P2 \(\d+\)\.$", section.blocks[-1])
    assert re.search(r"the fault may be on those plates: P1 \w+, ", section.blocks[-2])
    listed = [row[:2] for table in section.blocks[:-2] for row in table.rows]
    assert not [key for key in listed if key in (("P1", "C03"), ("P1", "A02")) or key[0] == "P2"]


def test_hovering_over_a_well_shows_its_name_and_value(open_report, small_report, small_file):
    page = open_report(small_report)
    page.locator(".tabs label", has_text="nNRM").click()
    image = page.locator("figure:visible", has_text="Non-normality").locator("image").first
    image.scroll_into_view_if_needed()
    box = image.bounding_box()
    # The bottom row of tiles has 4 slots, with P0004 to P0006; each is 24 wells plus a gap of 2.
    well_size = box["width"] / (4 * 26)
    page.mouse.move(box["x"] + (26 + 2.5) * well_size, box["y"] + box["height"] - 1.5 * well_size)
    query = "select nnrm from well_metrics where plate = 'P0005' and well = 'O03'"
    name, value = page.inner_text("#tooltip").split(": ")
    assert name == "P0005 O03"
    assert float(value) == pytest.approx(hetdb.Screen(small_file).sql(query)["nnrm"][0], rel=0.01)


def test_names_from_users_files_are_escaped(open_report, tmp_path):
    markup_plate = simulate_plate("P3", negative=lambda rng, n: rng.exponential(1000, n)).assign(
        plate=MARKUP_NAME
    )
    cells = pd.concat([simulate_plate("P1"), simulate_plate("P2"), markup_plate])
    screen = hetdb.Screen(tmp_path / "<b>&.duckdb")
    readout = "</script><i>$x_$"
    screen.run(cells.rename(columns={"signal": readout}), readout=readout, role_column="role")
    page = open_report(tmp_path / "<b>&-report.html")
    assert page.inner_text("#verdicts tbody td") == MARKUP_NAME
    assert page.inner_text("h2") == readout
    assert page.title() == "<b>&: 1 of 3 failed"
    assert page.locator("img, h2 i").count() == 0
    assert page.locator("svg text", has_text="'it' 板").count() > 0
    screen.plot("control_chart", tmp_path / "chart.png")


def test_plate_that_fails_on_many_readouts_has_one_row(open_report, tmp_path):
    failing_plate = simulate_plate("P2", positive=lambda rng, n: rng.normal(990, 150, n))
    readouts = [f"r{n}=signal * {n}" for n in (1, 2, 10)]
    load_plates(
        tmp_path, simulate_plate("P1"), failing_plate, readout=readouts, reference="P1"
    ).run()
    page = open_report(tmp_path / "screen-report.html")
    assert page.inner_text("h1") == "2 plates: 1 passed, 1 failed"
    [reasons] = page.locator("#verdicts > .table-container td:nth-child(2)").all_inner_texts()
    assert re.fullmatch(r"r1: .*Z′.*\nr2: .*\nalso r10", reasons)
    assert page.locator("h2").all_inner_texts() == ["r1", "r2", "r10"]


def test_stale_results_are_recomputed_and_never_shown_as_passed(small):
    small.config(min_z_prime=0.99)
    text = read_report_text(small.report())
    assert "6 plates: 0 passed, 0 failed , 6 unchecked" in text
    assert "limit 0.99" in text and "not validated with the present" in text


def test_a_review_and_excluded_wells_are_shown(small):
    small.review("P0001", exclude="C05", reason="a <hair>", by="tester")
    small.review("P0005", decision="accept", reason="known weak batch", by="tester")
    text = read_report_text(small.report())
    assert "1 failed Every failed plate has been reviewed. Accepted in review: P0005." in text
    assert "✓ P0005" in text and "✕ P0005" not in text
    assert "accepted by tester: known weak batch" in text
    assert "P0001 C05 tester a &lt;hair&gt;" in text


@pytest.mark.parametrize(
    ("roles", "expected", "absent"),
    [
        ({"positive": None}, "checked on QC-KS alone", "Z′: higher"),
        ({"positive": None, "negative": None}, "All wells, not normalized", "Control chart"),
        ({"negative": lambda rng, n: np.full(n, np.nan)}, "Plate heat maps", "against failed"),
        (dict.fromkeys(("negative", "positive", "sample"), lambda _, n: np.ones(n)), "P1", "nan"),
    ],
    ids=["one control", "no controls", "controls without values", "one value"],
)
def test_screen_with_missing_controls_or_values_gets_the_remaining_sections(
    tmp_path, roles, expected, absent
):
    text = read_report_text(
        load_plates(tmp_path, simulate_plate("P1", **roles), simulate_plate("P2", **roles)).report()
    )
    assert expected in text and absent not in text


def test_samples_without_coordinates_are_arranged_in_natural_order(tmp_path):
    cells = simulate_plate("P1").assign(dish=lambda c: "dish " + (c.index // 80 + 1).astype(str))
    screen = hetdb.Screen(tmp_path / "s.duckdb")
    screen.load(cells[["plate", "dish", "signal"]], well_column="dish", readout="signal")
    wells = screen.plot("heat_map", measure="qe").hover_data["wells"]
    assert wells == [f"dish {number}" for number in range(1, 25)]
    assert "Plate heat maps" in read_report_text(screen.report())


def test_truncated_heat_maps_include_failed_plates_and_state_the_omission(
    small_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(qc_sections, "MAX_HEAT_MAP_WELLS", 3 * 384)
    text = read_report_text(hetdb.Screen(small_file).report(tmp_path / "r.html"))
    maps = text[text.rindex("Plate heat maps") : text.rindex("Passed against failed")]
    assert "Of 6 plates, 3 are shown" in maps
    assert "✕ P0005" in maps and "P0006" in maps and len(set(re.findall(r"P000\d", maps))) == 3


def test_analysis_section_omits_only_its_plots_over_the_size_limit(small, monkeypatch):
    small.dose_response()
    assert "The most potent compounds" in read_report_text(small.report())
    monkeypatch.setattr(report, "MAX_ANALYSIS_BYTES", 0)
    text = read_report_text(small.report())
    assert "The most potent compounds" not in text
    assert "plots are left out" in text and "EC50" in text


def test_run_writes_the_report_to_the_configured_path_unless_disabled(small, tmp_path, cli):
    small.run(report=False)
    assert not list(tmp_path.glob("*.html"))
    small.config(report="pages/today.html")
    result = cli("run", small.path)
    assert result.status == 3 and "there is no directory" in result.err
    assert "5 passed, 1 failed" in result.out
    (tmp_path / "pages").mkdir()
    assert cli("run", small.path).status == 1
    assert "5 passed" in read_report_text(tmp_path / "pages" / "today.html")


def test_report_path_must_end_in_html(small):
    with pytest.raises(InputError, match=r"must end in \.html"):
        small.report(small.path)
    with pytest.raises(InputError, match=r"ends in \.html"):
        small.config(report="platemap.csv")


def test_lamin_report_shows_the_known_values(lamin):
    text = read_report_text(lamin.report())
    assert "2 plates: 1 passed, 1 failed" in text
    assert re.search(r"HTIF00177 failed .*?0\.17[56] −0\.733 1\.47 1 ", text)
    assert re.search(r"HTIF00183 passed .*?0\.148 0\.527 1\.85 0\.81 ", text)
