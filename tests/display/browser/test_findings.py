"""Compares the page's hits, targets, orders and marks with SQL on the database."""

import io
import re

import pandas as pd
import pytest

import hetdb
from tests.display.browser.test_views import get_layer, get_text
from tests.store.test_released_formats import extract_fixture


def list_names(response, suffix=""):
    return re.findall(f"<b>([^<]*)</b>{suffix}", response["fragments"]["compounds"])


@pytest.mark.parametrize(
    ("query", "source"),
    [
        ("hit=any", "hit_wells"),
        (
            "hit=target",
            "internal.tested_wells semi join (from target_hits where is_hit)"
            " using (readout, target)",
        ),
        ("target=SRC", "analysis_wells semi join (select 'weak' as treatment) using (treatment)"),
        ("top_doses=2", "(from analysis_wells where dose >= 10)"),
        ("dose=0.5,10", "(from analysis_wells where dose in (1, 10))"),
        ("finding=distinct", "(from well_subpopulations where finding = 'distinct')"),
        ("finding=two+or+more+populations", "(from well_subpopulations where n_populations > 1)"),
    ],
)
def test_a_filter_selects_the_wells_that_sql_does(compound_client, query, source):
    expected = compound_client.run_sql(
        f"select plate, well from {source} where readout = 'signal' order by all"
    )
    response = compound_client.fetch_views(query)
    assert expected
    assert [row[:2] for row in compound_client.run_sql(response["sql"])] == expected
    assert get_text(response, "summary").startswith(f"{len(expected)} of 96 wells")


@pytest.mark.parametrize("unit", ["wells", "replicates"])
def test_downloads_carry_the_findings_and_units(compound_client, unit):
    body = compound_client.get(f"/selection.csv?by={unit}&compound=resistant&top_doses=1").body
    row = pd.read_csv(io.BytesIO(body)).iloc[0]
    [expected] = compound_client.run_sql(
        "select hit, mean_shift from hits"
        " where readout = 'signal' and treatment = 'resistant' and dose = 100"
    )
    assert (row["hit"], row["mean_shift"]) == pytest.approx(expected)
    assert row[["dose_unit", "ec50_unit", "target", "finding"]].tolist() == [
        *("µM", "µM", "JAK1", "distinct")
    ]


def test_hits_are_marked_and_sorted_by_effect(compound_client):
    response = compound_client.fetch_views("sort=effect")
    assert list_names(response)[:4] == ["strong", "resistant", "weak", "inert"]
    assert list_names(response, "<mark>") == ["strong", "resistant", "weak"]
    targets = compound_client.fetch_views("list=target&sort=effect")
    expected = compound_client.run_sql(
        "select target from target_hits where readout = 'signal' order by abs(score) desc"
    )
    assert list_names(targets) == [name for (name,) in expected] != sorted(list_names(targets))
    assert sorted(list_names(targets, "<mark>")) == ["JAK1", "SRC"]


def test_compounds_are_sorted_by_potency(client):
    expected = client.run_sql(
        "select treatment from dose_response where measure = 'mean'"
        " and (ec50 is not null or status = 'below_range')"
        " order by coalesce(ec50, lowest_dose), treatment"
    )
    names = list_names(client.fetch_views("sort=potency"))
    assert names[: len(expected)] == [name for (name,) in expected]


def test_plate_maps_mark_controls_hits_and_flagged_wells(compound_client, client):
    markers = get_layer(compound_client.fetch_views(), "maps", "points").marker.value_counts()
    [(hit_count,)] = compound_client.run_sql(
        "select count(*) from hit_wells where readout = 'signal'"
    )
    assert markers[["dash", "cross", "circle"]].tolist() == [48, 48, hit_count]
    [(flag_count,)] = client.run_sql("select count(distinct (plate, well)) from well_flags")
    markers = get_layer(client.fetch_views(), "maps", "points").marker.value_counts()
    assert markers["triangle"] == flag_count


def test_a_compound_without_an_ic50_is_not_drawn_on_the_ic50_axis(client):
    [(fitted, unfitted)] = client.run_sql(
        "select min(treatment) filter (ec50 is not null), min(treatment) filter (ec50 is null)"
        " from dose_response where measure = 'mean'"
    )
    response = client.fetch_views(f"compound={fitted}&compound={unfitted}")
    assert response["drawings"]["doses"]["x"]["title"] == "Doses, low to high"
    assert not response["drawings"]["doses"]["x"]["ticks"]
    assert get_layer(response, "doses", "texts").text.tolist().count("≈IC50") == 1


def test_a_filter_without_its_analysis_selects_nothing_and_names_the_command(client):
    response = client.fetch_views("hit=any")
    assert get_text(response, "summary").startswith("0 of ")
    assert "run hetdb hits" in get_text(response, "notices")


def test_copied_sql_runs_on_a_published_file_of_an_older_format(serve_screen, tmp_path):
    client = serve_screen(hetdb.Screen(extract_fixture("published", tmp_path)))
    response = client.fetch_views("hit=any")
    expected = client.run_sql("select replicate_group from hits where readout = ?", "caveolin")
    assert {row[7] for row in client.run_sql(response["sql"])} == {name for (name,) in expected}
    assert expected
