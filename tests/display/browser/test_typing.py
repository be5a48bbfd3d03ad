"""Types and clicks in Chromium at a person's pace, without waiting for the page in between."""

import csv
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.chromium import wait_until_idle
from tests.display.browser.page_actions import (
    PRESS_MILLISECONDS,
    click_box,
    click_element,
    get_selected_count,
    get_url_parameters,
    open_page,
    perform_and_wait,
    read_glyphs,
    retype_box,
    type_keys,
)


def list_wells_in_range(client, low, high):
    query = "select plate, well from analysis_wells where pct_active between ? and ? order by all"
    return client.run_sql(query, low, high)


def read_boxes(page):
    wait_until_idle(page)
    return [page.input_value(f"#pct_active-{side}") for side in ("low", "high")]


def copy_text(page, selector):
    page.click(selector, delay=PRESS_MILLISECONDS)
    text = page.locator("dialog[open] textarea").input_value()
    page.click("dialog button")
    return text


def test_copy_and_download_take_the_range_that_was_just_typed(page, client):
    open_page(page, client.url)
    retype_box(page, "#pct_active-low", "45", "Tab", "55")
    rows = client.run_sql(copy_text(page, "text=Copy SQL"))
    assert [row[:2] for row in rows] == list_wells_in_range(client, 45, 55)
    assert get_selected_count(page) == len(rows) > 0

    retype_box(page, "#pct_active-low", "10", "Tab", "20")
    with page.expect_download() as download:
        page.click("text=Download CSV", delay=PRESS_MILLISECONDS)
    rows = csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines())
    assert [(row["plate"], row["well"]) for row in rows] == list_wells_in_range(client, 10, 20)

    retype_box(page, "#pct_active-low", "45,5", "Tab", "55")
    assert copy_text(page, "text=Copy link") == f"{client.url}?failed=0&pct_active=45.5,55"
    assert read_boxes(page) == ["45.5", "55"]
    assert get_selected_count(page) == len(list_wells_in_range(client, 45.5, 55))


def test_boxes_show_the_range_in_force_after_retyping_back_and_bad_input(page, client):
    open_page(page, client.url + "?pct_active=10,20")
    retype_box(page, "#pct_active-low", "45", "Enter")
    assert read_boxes(page) == ["45", "20"]
    type_keys(page, "Tab", "55", "Enter")
    assert read_boxes(page) == ["45", "55"]
    assert get_url_parameters(page)["pct_active"] == ["45,55"]

    type_keys(page, "9")
    perform_and_wait(page, page.go_back)
    assert read_boxes(page) == ["20", "45"]
    assert get_selected_count(page) == len(list_wells_in_range(client, 20, 45))

    for text in ("4x", "1,000"):
        retype_box(page, "#pct_active-high", text)
        page.click("text=Copy SQL", delay=PRESS_MILLISECONDS)
        expect(page.locator("#input-warning")).to_contain_text(f"“{text}” is not applied")
        expect(page.locator("#copy-dialog")).to_be_hidden()
    click_element(page, "#summary >> text=Clear")
    assert read_boxes(page) == ["", ""]
    expect(page.locator("#input-warning")).to_be_hidden()


def test_picks_keep_the_scroll_and_the_page_of_doses_and_can_each_be_removed(page, client):
    def list_drawn_compounds():
        wait_until_idle(page)
        boxes = read_glyphs(page, "doses.boxes")
        return list(dict.fromkeys(box["tooltip"].split()[0] for box in boxes))

    open_page(page, client.url)
    names = page.locator("#compounds li b").all_inner_texts()[36:32:-1]
    page.locator(f"#compounds [title={names[1]}]").evaluate(
        "row => row.scrollIntoView({block: 'center'})"
    )
    scroll_top = page.locator("#compounds ul").evaluate("list => list.scrollTop")
    for name in names:
        page.click(f"#compounds [title={name}]", delay=PRESS_MILLISECONDS)
    assert list_drawn_compounds() == names[3:]
    assert page.locator(".chip span").all_inner_texts() == names

    click_element(page, "#doses [aria-label='Previous compounds']")
    click_element(page, "#doses [aria-label='Next compounds']")
    click_box(page, "doses", read_glyphs(page, "doses.boxes")[2])
    assert names[3] in page.inner_text("#heading")
    assert list_drawn_compounds() == names[3:]
    assert page.locator("#compounds ul").evaluate("list => list.scrollTop") == scroll_top > 0
    click_element(page, f".chip:has-text('{names[3]}')")
    assert list_drawn_compounds() == names[:3]


def test_two_choices_find_the_compound_with_a_resistant_subpopulation(page, compound_client):
    open_page(page, compound_client.url + "?list=compound")
    page.select_option("[name=finding]", "distinct")
    page.select_option("[name=top_doses]", "1")
    wait_until_idle(page)
    assert page.locator("#compounds .highlighted b").all_inner_texts() == ["resistant"]
    assert get_selected_count(page) == 2
    perform_and_wait(page, page.go_back)
    assert page.input_value("[name=top_doses]") == ""
    retype_box(page, "#dose-low", "5", "Enter")
    wait_until_idle(page)
    assert get_selected_count(page) == 4


@pytest.mark.parametrize("route", ["search", "plate"])
def test_the_page_offers_to_include_a_failed_plate(page, compound_client, route):
    open_page(page, compound_client.url + "?list=compound")
    if route == "search":
        retype_box(page, "#search", "los")
        expect(page.locator("#compounds")).to_contain_text("Only on failed plates: lost.")
    else:
        click_box(page, "chart", read_glyphs(page, "chart.boxes")[2])
        expect(page.locator("#notices")).to_contain_text("P3 failed QC")
        command = shlex.split(copy_text(page, "#reasons >> text=reject >> nth=0"))
        assert command[:5] == [
            "hetdb",
            "review",
            str(compound_client.screen.path),
            "P3",
            "--reject",
        ]
    wait_until_idle(page)
    click_element(page, "text=Include the failed plates")
    assert "lost" in page.locator("#compounds li b").all_inner_texts()
    assert page.is_checked("#controls input")
