"""Compares the page's wells with `analysis_wells` after each kind of review."""

import html
import re
import shlex

import numpy as np
import pytest

from hetdb.display.browser.reviews import build_review_commands
from tests.display.browser.test_views import get_layer, get_text, to_axis_values
from tests.screens import load_plates, simulate_plate


def find_command(response, decision):
    commands = re.findall(r'data-command="([^"]*)"', response["fragments"]["reasons"])
    return next(shlex.split(html.unescape(text))[1:] for text in commands if decision in text)


def test_the_pages_wells_are_analysis_wells_after_each_review(serve_screen, cli, tmp_path):
    weak = simulate_plate("P3", positive=lambda rng, n: rng.normal(990, 150, n))
    screen = load_plates(tmp_path, simulate_plate("P1"), simulate_plate("P2"), weak, reference="P1")
    screen.validate()
    client = serve_screen(screen)

    def check_wells(plates):
        response = client.fetch_views()
        expected = client.run_sql("select plate, well from analysis_wells order by all")
        assert [row[:2] for row in client.run_sql(response["sql"])] == expected
        assert get_text(response, "summary").startswith(f"{len(expected)} wells")
        assert sorted({name for name, _ in expected}) == plates
        return response

    assert cli(*find_command(check_wells(["P1", "P2"]), "--accept")).status == 0
    response = check_wells(["P1", "P2", "P3"])
    assert "P3 · accepted" in get_layer(response, "maps", "texts").text.tolist()
    cli(*find_command(response, "--clear"))
    screen.review("P2", decision="reject", reason="expired", by="Ben")
    response = check_wells(["P1"])
    assert "P2 · rejected" in get_layer(response, "maps", "texts").text.tolist()
    assert "1 passed ▲ 1 failed ■ 1 rejected" in get_text(response, "chart")
    response = client.fetch_views("failed=1&on_plate=P2")
    assert get_text(response, "summary").startswith("0 of 48 wells")
    assert "Rejected by Ben: expired" in get_text(response, "notices")

    screen.review("P1", exclude="B03", reason="a bubble", by="Ana")
    assert get_layer(check_wells(["P1"]), "maps", "points").marker.tolist().count("x") == 1
    response = client.fetch_views("plate=P1&well=B03")
    assert "80 cells Excluded by Ana: a bubble" in get_text(response, "heading")
    cells = simulate_plate("P1").query("well == 'B03'")["signal"].to_numpy()
    line = get_layer(response, "cumulative", "lines").iloc[-1]
    expected = [(cells < x).mean() for x in to_axis_values(response, "cumulative", "x", line.x)]
    assert to_axis_values(response, "cumulative", "y", line.y)[1:-1] == pytest.approx(
        np.array(expected[1:-1]), abs=0.013
    )


def test_the_users_first_readout_opens_with_the_failures_of_the_others(compound_client):
    response = compound_client.fetch_views("plate=P3&well=A03")
    assert get_text(response, "controls").startswith("Readout signal doubled (1 failed)")
    assert "P3, doubled failed: " in get_text(response, "reasons")
    assert "Its plate failed on doubled" in get_text(response, "heading")


def test_a_command_quotes_names_and_reviews_only_its_assay():
    row = {"plate": "-a $(b)", "status": "failed", "review": None, "assay": "U2 OS"}
    command = build_review_commands(row | {"reasons": "Z′ is low: why"}, "my screen.db")["reject"]
    assert shlex.split(command) == [
        *("hetdb", "review", "--reject", "--assay=U2 OS", "--reason", "Z′ is low"),
        *("--", "my screen.db", "-a $(b)"),
    ]
