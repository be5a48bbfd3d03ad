"""Drives the page in headless Chromium with the mouse and keyboard."""

import openpyxl
import pytest
from playwright.sync_api import expect

from benchmarks.chromium import wait_until_idle
from tests.display.browser.page_actions import (
    click_box,
    click_element,
    drag_range,
    get_box_centre,
    get_selected_count,
    get_url_parameters,
    open_page,
    perform_and_wait,
    read_glyphs,
)
from tests.screens import load_plates, simulate_plate

HALF_ACTIVE_SQL = """
    from well_metrics join layout using (plate, well) join plate_status using (plate, readout)
    where pct_active between 45 and 55 and status = 'passed'
"""


def test_paper_example_highlights_the_wells_that_sql_selects_and_zooms_to_one_well(page, client):
    open_page(page, client.url)
    drag_range(page, "pct_active", 0.45, 0.55)
    assert get_url_parameters(page) == {"pct_active": ["45,55"], "failed": ["0"]}

    wells = set(client.run_sql(f"select plate, well {HALF_ACTIVE_SQL}"))
    highlighted_links = [
        box["link"] for box in read_glyphs(page, "maps.boxes") if box["alpha"] == 1
    ]
    assert get_selected_count(page) == len(wells) > 10
    assert client.parse_well_links(highlighted_links) == wells
    compounds = client.run_sql(f"select distinct treatment {HALF_ACTIVE_SQL} order by all")
    assert page.locator("#compounds .highlighted b").all_inner_texts() == [
        name for (name,) in compounds
    ]

    def find_most_selected_box(boxes):
        return max(boxes, key=lambda box: int(box["tooltip"].split(" selected")[0].split()[-1]))

    depth = 0
    while "zoom_qe" in (boxes := read_glyphs(page, "matrix_qe.boxes"))[0]["link"]:
        click_box(page, "matrix_qe", find_most_selected_box(boxes))
        depth += 1
        assert len(get_url_parameters(page)["zoom_qe"]) == depth
    assert depth > 0
    edges = map(float, get_url_parameters(page)["zoom_qe"][-1].split(","))
    in_bin = "and qe >= ? and qe < ? and nnrm >= ? and nnrm < ?"
    remaining_wells = set(client.run_sql(f"select plate, well {HALF_ACTIVE_SQL} {in_bin}", *edges))
    assert get_selected_count(page) == len(remaining_wells)
    assert remaining_wells <= client.parse_well_links(box["link"] for box in boxes)

    tile = [box for box in boxes if client.parse_well_links([box["link"]]) <= remaining_wells][-1]
    click_box(page, "matrix_qe", tile)
    [well] = client.parse_well_links([tile["link"]])
    [indices] = client.run_sql(
        "select pct_active, qe, nnrm, pct_outliers from well_metrics where plate = ? and well = ?",
        *well,
    )
    assert page.inner_text("#heading h2") == " ".join(well)
    displayed = page.locator("#details dd").all_inner_texts()[:4]
    assert list(map(float, displayed)) == pytest.approx(indices, rel=0.006)

    click_element(page, "#back_qe >> text=Back")
    assert len(get_url_parameters(page).get("zoom_qe", [])) == depth - 1


def test_url_restores_the_view_and_the_back_button_undoes_one_change(page, client):
    open_page(page, client.url)
    page.fill("#nnrm-low", "0.25")
    perform_and_wait(page, lambda: page.press("#nnrm-low", "Enter"))
    before = get_selected_count(page)
    click_element(page, "text=Include 1 failed plate")
    click_element(page, "#compounds .highlighted >> nth=0")
    page_content = page.inner_text("body"), read_glyphs(page, "maps.boxes")

    perform_and_wait(page, page.go_back)
    perform_and_wait(page, page.go_back)
    assert get_selected_count(page) == before
    perform_and_wait(page, page.go_forward)
    perform_and_wait(page, page.go_forward)
    assert page.url.startswith(f"{client.url}?")
    open_page(page, page.url)
    assert (page.inner_text("body"), read_glyphs(page, "maps.boxes")) == page_content
    assert page.input_value("#nnrm-low") == "0.25"


def test_selecting_a_searched_compound_shows_its_doses_and_copies_equivalent_sql(page, client):
    open_page(page, client.url)
    [(name,)] = client.run_sql("select max(treatment) from dose_response where status = 'fitted'")
    perform_and_wait(page, lambda: page.fill("#search", name.lower()))
    assert page.locator("#compounds li b").all_inner_texts() == [name]
    click_element(page, "#compounds li button")
    assert {box["tooltip"].split()[0] for box in read_glyphs(page, "doses.boxes")} == {name}

    page.click("text=Copy SQL")
    expect(page.locator("#copy-dialog h2")).to_have_text("Copied to the clipboard")
    rows = client.run_sql(page.evaluate("navigator.clipboard.readText()"))
    expected = client.run_sql("select plate, well from analysis_wells where treatment = ?", name)
    assert [row[:2] for row in rows] == sorted(expected)


def test_clicking_a_failed_plate_in_the_chart_shows_its_map_and_reasons(page, client):
    open_page(page, client.url)
    [(reasons,)] = client.run_sql("select reasons from plate_status where status = 'failed'")
    assert f"P0005 failed: {reasons}" in page.inner_text("#reasons")
    click_box(page, "chart", read_glyphs(page, "chart.boxes")[4])
    boxes = read_glyphs(page, "maps.boxes")
    assert {name for name, _ in client.parse_well_links(box["link"] for box in boxes)} == {"P0005"}
    click_box(page, "maps", boxes[30])
    assert page.inner_text("#heading h2") == "P0005 B07"
    assert reasons in page.inner_text("#heading")


def test_nothing_overflows_a_laptop_viewport_and_every_axis_is_labelled(page, client):
    open_page(page, client.url + "?pct_active=45,55")
    overflowing = page.evaluate(
        """() => [...document.querySelectorAll("html, main, aside, .card, header, #summary")]
            .filter((node) => node.scrollWidth > node.clientWidth).map((node) => node.outerHTML)"""
    )
    assert not overflowing
    unlabelled = page.evaluate(
        """() => Bokeh.documents[0].roots().flatMap((plot) => [...plot.below, ...plot.left])
            .filter((axis) => axis.visible && !axis.axis_label).map((axis) => axis.name)"""
    )
    assert unlabelled == ["histo_box.x"]  # Its ticks are the names of the distributions.


def test_names_with_html_formulas_or_tex_are_rendered_as_text(page, serve_screen, tmp_path):
    names = ["<script>alert(1)</script>", "=1+1", "<img src=x onerror=alert(2)>'\"&", "$$x^2$$"]
    cells = simulate_plate("$$<b>P$$")
    screen = load_plates(tmp_path, cells.assign(plate="P"))
    layout = cells[["well", "role"]].drop_duplicates().assign(plate="P")
    layout["treatment"] = [None] * 16 + names * 2
    layout.to_csv(tmp_path / "P-map.csv", index=False)
    screen.refresh(layout=tmp_path / "P-map.csv")
    open_page(page, serve_screen(screen).url)
    assert page.locator("#compounds li b").all_inner_texts() == sorted(names)

    for index in range(len(names)):
        click_element(page, f"#compounds li button >> nth={index}")
    assert get_url_parameters(page)["compound"] == sorted(names)
    assert get_selected_count(page) == 8
    [box] = [box for box in read_glyphs(page, "maps.boxes") if "well=C03" in box["link"]]
    page.mouse.move(*get_box_centre(page, "maps", box))
    expect(page.locator(".bk-tooltip-content").filter(has_text=names[2])).to_be_visible()
    assert page.locator("img, body script").count() == 0

    with page.expect_download() as download:
        page.click("text=Download Excel")
    download.value.save_as(tmp_path / "selection.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "selection.xlsx").active
    [column] = [column for column in sheet.columns if column[0].value == "treatment"]
    assert [(cell.value, cell.data_type) for cell in column[1:]] == [(n, "s") for n in names * 2]


def test_open_page_updates_when_the_database_changes(page, serve_screen, tmp_path):
    screen = load_plates(tmp_path, simulate_plate("P1"))
    open_page(page, serve_screen(screen).url)
    expect(page.locator("#error")).to_contain_text("has no results yet")
    expect(page.locator("#views")).to_be_hidden()
    screen.refresh()
    expect(page.locator("#summary")).to_contain_text("24 wells", timeout=30_000)
    wait_until_idle(page)
    assert len(read_glyphs(page, "maps.boxes")) == 24
