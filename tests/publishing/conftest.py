import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import hetdb

OLD_DUCKDB_DIRECTORY = Path(sys.prefix) / "duckdb-1.4"


class Client:
    """Communicates with a subprocess that runs duckdb_client.py."""

    def __init__(self, process):
        self._process = process
        self.version = self.read_response()

    def send_request(self, request):
        print(json.dumps(request), file=self._process.stdin, flush=True)

    def read_response(self):
        return json.loads(self._process.stdout.readline())

    def run_queries(self, queries):
        self.send_request(list(queries))
        return self.read_response()

    def run_query(self, query):
        return self.run_queries([query])[0]


@pytest.fixture
def start_client():
    """Return a function that opens a file in another process, in DuckDB 1.4 or the current one."""
    with ExitStack() as stack:

        def start_process(path, version="1.4", mode="read"):
            environment = dict(os.environ)
            if version == "1.4":
                if not OLD_DUCKDB_DIRECTORY.is_dir():
                    fail_or_skip = pytest.fail if os.environ.get("CI") else pytest.skip
                    fail_or_skip(
                        f"DuckDB 1.4 is not in {OLD_DUCKDB_DIRECTORY}; `make test` installs it"
                    )
                environment["PYTHONPATH"] = str(OLD_DUCKDB_DIRECTORY)
            command = [sys.executable, Path(__file__).with_name("duckdb_client.py"), path, mode]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen(command, env=environment, text=True, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            client = Client(process)
            assert client.version.startswith("1.4") == (version == "1.4")
            return client

        yield start_process


@pytest.fixture(scope="session")
def analysed_file(found_file, build_database_once):
    """The small screen with its analyses run, so that their views have rows."""

    def build(directory):
        screen = hetdb.Screen(shutil.copy(found_file, directory))
        screen.subpopulations()
        screen.validate()
        return screen.path

    return build_database_once("analysed", build)


@pytest.fixture(scope="session")
def published_files(analysed_file, tmp_path_factory):
    """The paths of that screen's working file and of its publication in each format."""
    directory = tmp_path_factory.mktemp("published")
    files = {"working": analysed_file}
    for name, options in {"plain": {}, "parquet": {"parquet": True, "cells": True}}.items():
        [files[name]] = hetdb.Screen(analysed_file).publish(
            directory / f"{name}.duckdb", once=True, **options
        )
    return files
