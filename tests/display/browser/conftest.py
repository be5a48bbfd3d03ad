import http.client
import json
import os
import shutil
from collections import namedtuple
from urllib.parse import parse_qs, urlencode, urlsplit

import duckdb
import numpy as np
import pytest

import hetdb
from benchmarks.chromium import CHROMIUM_PATH, LAPTOP_VIEWPORT, launch_chromium
from hetdb.display.browser import watcher
from tests.screens import load_plates, simulate_plate

Response = namedtuple("Response", "status headers body")


class Client:
    """An HTTP client of the browser's loopback server for `screen`."""

    def __init__(self, screen, browser):
        self.screen, self.url, self.port = screen, browser.url, browser.port
        self.token = urlsplit(self.url).path.strip("/")

    def get(self, path, method="GET", prefix=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(
            method, (f"/{self.token}" if prefix is None else prefix) + path, headers=headers
        )
        raw = connection.getresponse()
        response = Response(raw.status, raw.headers, raw.read())
        connection.close()
        return response

    def fetch_views(self, query="", change=""):
        response = self.get("/views?" + urlencode({"query": query, "change": change}))
        assert response.status == 200, response.body
        return json.loads(response.body)

    def run_sql(self, query, *parameters):
        """Query the file with plain DuckDB, as a BI tool would."""
        with duckdb.connect(f"duckdb:{self.screen.path}", read_only=True) as con:
            return con.execute(query, parameters).fetchall()

    @staticmethod
    def parse_well_links(links):
        return {(link["plate"][0], link["well"][0]) for link in map(parse_qs, links)}


@pytest.fixture(scope="session")
def analysed_file(small_file, build_database_once):
    def build(directory):
        screen = hetdb.Screen(shutil.copy(small_file, directory))
        screen.treatments()
        screen.dose_response()
        screen.scores()
        return screen.path

    return build_database_once("browser", build)


@pytest.fixture(scope="session")
def client(analysed_file):
    """Six simulated plates, pooled and fitted; P0005 failed. Do not change the file."""
    screen = hetdb.Screen(analysed_file)
    with screen.browse(port=0) as browser:
        yield Client(screen, browser)


@pytest.fixture
def serve_screen(monkeypatch):
    """Return a function that serves a screen until the test ends, with no debounce delay."""
    monkeypatch.setattr(watcher, "DEBOUNCE_SECONDS", 0)
    browsers = []

    def start_server(screen, **options):
        browsers.append(screen.browse(port=0, **options))
        return Client(screen, browsers[-1])

    yield start_server
    for browser in browsers:
        browser.close()


@pytest.fixture(scope="module")
def chromium():
    if CHROMIUM_PATH is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on the PATH")
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    """A page that must log no error, open no alert and send no request to another host."""
    permissions = ["clipboard-read", "clipboard-write"]
    context = chromium.new_context(viewport=LAPTOP_VIEWPORT, permissions=permissions)
    page, errors, hosts = context.new_page(), [], set()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    yield page
    context.close()
    assert not errors
    assert hosts - {None} == {"127.0.0.1"}


@pytest.fixture(scope="session")
def compound_file(build_database_once):
    """Three plates with hits, targets and subpopulations. P3 fails, and alone has "lost".

    Each compound has four doses. "resistant" spares 40% of the cells, and "weak" acts a little.
    """

    def build(directory):
        plates = [simulate_plate(name, wells=16, cells=100) for name in ("P1", "P2", "P3")]
        layouts = []
        for cells, first in zip(plates, ("inert", "inert", "lost"), strict=True):
            rng = np.random.default_rng(len(layouts))
            is_sample = cells["role"] == "sample"
            compounds = np.repeat([first, "resistant", "strong", "weak"], 400)
            doses = np.tile(np.repeat([0.1, 1, 10, 100], 100), 4)
            drops = np.repeat([0, 800, 850, 300], 400) * doses**2 / (doses**2 + 9)
            drops[(compounds == "resistant") & (np.arange(1600) % 5 < 2)] = 0
            cells.loc[is_sample, "signal"] = rng.normal(1000 - drops, 150 - drops / 8)
            layout = cells[["plate", "well", "role"]].copy()
            layout.loc[is_sample, "treatment"] = compounds
            layout.loc[is_sample, "dose (uM)"] = doses
            genes = {"resistant": "JAK1", "strong": "JAK1", "weak": "SRC", first: "ABL1"}
            layouts.append(layout.assign(gene=layout["treatment"].map(genes)).drop_duplicates())
        plates[2].loc[plates[2]["role"] == "positive", "signal"] += 850
        screen = load_plates(
            directory, *plates, readout=["signal", "doubled=2 * signal"], reference=["P1", "P2"]
        )
        for name, layout in zip(("P1", "P2", "P3"), layouts, strict=True):
            layout.to_csv(directory / f"{name}-map.csv", index=False)
        findings = dict.fromkeys(("treatments", "hits", "dose_response"), True)
        screen.validate(
            layout=sorted(directory.glob("*-map.csv")),
            config={"findings": findings, "subpopulations": {"enabled": True}},
        )
        return screen.path

    return build_database_once("browser-compounds", build)


@pytest.fixture(scope="session")
def compound_client(compound_file):
    """A client of `compound_file`. Do not change the file."""
    screen = hetdb.Screen(compound_file)
    with screen.browse(port=0) as browser:
        yield Client(screen, browser)
