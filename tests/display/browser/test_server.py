"""The server's request checks, and its use of the database file's lock."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

import hetdb
from hetdb.display.browser import server, watcher
from hetdb.errors import InputError, UnavailableError
from tests.screens import load_plates, simulate_plate

PATHS = ["/", "/figures", "/views", "/version", "/selection.csv", "/browser.js", "/bokeh.min.js"]
WRITER_SCRIPT = """
import duckdb, sys
con = duckdb.connect(sys.argv[1])
con.execute("create table notes as select 1 as note")
print("locked", flush=True)
sys.stdin.read()
con.close()
"""


@contextmanager
def lock_in_subprocess(path):
    """Write to `path` from another process, with no lock timeout, and keep the file locked."""
    command = [sys.executable, "-c", WRITER_SCRIPT, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"locked\n"
        yield writer


@pytest.fixture(scope="module")
def refreshed_file(tmp_path_factory):
    screen = load_plates(tmp_path_factory.mktemp("refreshed"), simulate_plate("P1"))
    screen.refresh()
    return screen.path


@pytest.fixture
def screen(refreshed_file, copy_screen):
    return copy_screen(refreshed_file)


@pytest.mark.parametrize("path", PATHS)
def test_unknown_host_or_origin_is_rejected(client, path):
    host = f"localhost:{client.port}"
    assert client.url.startswith("http://127.0.0.1:")
    assert client.get(path, Host=host, Origin=f"http://{host}").status == 200
    assert client.get(path, Host="other.invalid").status == 403
    assert client.get(path, Host="localhost.other.invalid").status == 403
    for origin in ("http://other.invalid", "null", "http://localhost:1"):
        assert client.get(path, Host=host, Origin=origin).status == 403


@pytest.mark.parametrize("path", PATHS)
def test_a_request_without_the_token_is_rejected(client, path):
    for prefix in ("", f"/{client.token[:-1]}", f"/{client.token}0", "/%C3%A9"):
        response = client.get(path, prefix=prefix)
        assert response.status == 403 and b"token" in response.body
        assert client.token not in f"{response.headers}{response.body}"


def test_each_server_has_a_new_token_unless_the_environment_sets_one(
    client, serve_screen, screen, monkeypatch
):
    assert len(client.token) == 48 and serve_screen(screen).token != client.token
    assert client.get("").headers["Location"] == f"/{client.token}/"
    monkeypatch.setenv("HETDB_BROWSER_TOKEN", "a-token-for-bookmarks")
    assert serve_screen(screen).get("/views", prefix="/a-token-for-bookmarks").status == 200
    monkeypatch.setenv("HETDB_BROWSER_TOKEN", "short")
    with pytest.raises(InputError, match="HETDB_BROWSER_TOKEN"):
        serve_screen(screen)


@pytest.mark.parametrize("site", ["cross-site", "same-site"])
def test_cross_site_request_gets_the_page_but_no_results(client, site):
    allowed_paths = [path for path in PATHS if client.get(path, Sec_Fetch_Site=site).status == 200]
    assert allowed_paths == ["/"]
    assert "frame-ancestors 'none'" in client.get("/").headers["Content-Security-Policy"]


def test_allow_hosts_adds_a_host_name(serve_screen, screen):
    client = serve_screen(screen, allow_hosts=["Lab.invalid"])
    assert client.get("/views", Host="lab.invalid:80").status == 200


def test_post_and_path_traversal_are_rejected(client):
    assert client.get("/views", "POST").status == 405
    assert client.get("/../server.py").status == 404


@pytest.mark.parametrize(
    "query",
    [
        "qe=0,1 or true",
        "qe=nan,1",
        "qe=,",
        "heat=well",
        "chart=1",
        "zoom_qe=1,0,0,1",
        "compound=%00",
    ],
)
def test_invalid_query_string_is_rejected_with_the_reason(client, query):
    response = client.get("/selection.csv?" + query.replace(" ", "+"))
    assert response.status == 400
    assert b"address" in response.body


@pytest.mark.parametrize("key", ["compound", "on_plate"])
def test_quotes_in_a_name_are_escaped_in_sql(client, key):
    response = client.fetch_views(f"{key}=x') or true or ('")
    assert '<b class="selected">0</b>' in response["fragments"]["summary"]
    assert client.run_sql(response["sql"]) == []


def test_browsing_does_not_modify_the_file(serve_screen, screen):
    before = screen.path.read_bytes()
    serve_screen(screen).fetch_views("by=replicates&failed=1")
    assert screen.path.read_bytes() == before


def test_cached_results_are_shown_with_a_warning_while_a_writer_locks_the_file(
    serve_screen, screen
):
    client = serve_screen(screen)
    before = client.fetch_views()
    with lock_in_subprocess(screen.path) as writer:
        during = client.fetch_views()
        assert "is being updated" in during["fragments"]["notices"]
        assert during["drawings"] == before["drawings"]
        assert client.get("/selection.csv").status == 400
        error = client.fetch_views("readout=another")["error"]
        assert "will fill in when it is free" in error
        assert f"PID {writer.pid}" in error and "--wait" not in error
    after = client.fetch_views()
    assert "is being updated" not in after["fragments"]["notices"]
    assert len({before["version"], during["version"], after["version"]}) == 3


def test_write_session_in_the_same_process_makes_the_server_report_busy(serve_screen, screen):
    client = serve_screen(screen)
    with screen.session(write=True) as con:
        con.execute("create table notes as select 1 as note")
        assert client.fetch_views()["version"] == "busy"
    assert client.fetch_views()["version"] != "busy"


def test_file_is_not_read_during_the_debounce_interval(serve_screen, screen, monkeypatch):
    client = serve_screen(screen)
    monkeypatch.setattr(watcher, "DEBOUNCE_SECONDS", 3600)
    os.utime(screen.path)
    assert client.fetch_views()["version"] == "busy"
    os.utime(screen.path, (0, 0))
    assert client.fetch_views()["version"] != "busy"


def test_stale_results_are_hidden_until_refreshed(serve_screen, screen, tmp_path):
    client = serve_screen(screen)
    load_plates(tmp_path, simulate_plate("P2"))
    response = client.fetch_views()
    assert "out of date" in response["error"]
    assert "drawings" not in response
    assert client.get("/selection.csv").status == 400
    screen.refresh()
    response = client.fetch_views()
    assert "48 wells" in response["fragments"]["summary"]
    assert "QC has not judged 2 plates" in response["fragments"]["notices"]


def test_stale_analysis_is_hidden_but_well_metrics_are_shown(serve_screen, screen):
    screen.subpopulations()
    client = serve_screen(screen)
    assert "Subpopulations" in client.fetch_views()["fragments"]["details"]
    with hetdb.connect(screen.path) as con:
        con.execute("update stage_runs set fingerprint = '' where stage = 'well_subpopulations'")
    fragments = client.fetch_views()["fragments"]
    assert "Subpopulations" not in fragments["details"]
    assert "Some analyses are out of date" in fragments["notices"]


def test_port_in_use_is_named_in_the_error(client, screen):
    with pytest.raises(UnavailableError, match=f"port {client.port} is in use"):
        screen.browse(port=client.port)


@pytest.mark.parametrize(("value", "status"), [(float("nan"), 500), (1e999, 500), ("NaN", 200)])
def test_non_finite_number_in_a_response_is_a_server_error(client, monkeypatch, value, status):
    monkeypatch.setattr(server, "build_response", lambda *_: {"value": value})
    assert client.get("/views").status == status
