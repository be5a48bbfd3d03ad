import http.client
import re
import signal
import subprocess
import sys

from hetdb.jobs import browsing


def test_browse_prints_its_address_serves_the_page_and_stops_on_an_interrupt(small):
    # A shell's background jobs ignore the interrupt, and so would their children.
    script = (
        "import signal, sys; from hetdb.cli import main;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "browse", small.path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            [(port, path)] = re.findall(
                r"http://127\.0\.0\.1:(\d+)(/\w+/)", server.stdout.readline()
            )
            connection = http.client.HTTPConnection("127.0.0.1", int(port))
            connection.request("GET", f"{path}views")
            assert b"1,920 wells" in connection.getresponse().read()
            connection.close()
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def test_browse_rejects_a_missing_file(cli, tmp_path):
    result = cli("browse", tmp_path / "none.duckdb")
    assert result.status == 2
    assert "does not exist" in result.err
    assert not list(tmp_path.iterdir())


def test_without_the_extra_browse_explains_how_to_install_it(cli, small_file, monkeypatch):
    monkeypatch.setattr(browsing, "find_spec", lambda name: None)
    result = cli("browse", small_file)
    assert result.status == 3
    assert "pip install '.[browser]'" in result.err
