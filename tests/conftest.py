import os
import shutil
from collections import namedtuple
from pathlib import Path

import locket
import pytest
from hypothesis import HealthCheck, settings

import hetdb
from hetdb.analyses.simulated_screen import SimulatedScreen
from hetdb.cli import main
from hetdb.store import connection
from tests.screens import load_simulated, write_painted_exports

Finished = namedtuple("Finished", "status out err")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start the slow tests first, so that no worker is left running one alone at the end."""
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


@pytest.fixture(scope="session")
def build_database_once(tmp_path_factory, worker_id):
    """Return a function that builds a database once per run, for all xdist workers.

    `build(directory)` returns the path of a closed database in `directory`. `name` must be unique
    in the suite. Each call returns the path of a new copy, since DuckDB locks the files it opens.
    """
    base_directory = tmp_path_factory.getbasetemp()
    run_directory = base_directory if worker_id == "master" else base_directory.parent

    def get_database(name, build):
        path_file = run_directory / f"{name}.path"
        with locket.lock_file(run_directory / f"{name}.lock"):
            if not path_file.exists():
                path_file.write_bytes(os.fsencode(build(tmp_path_factory.mktemp(name))))
        source = os.fsdecode(path_file.read_bytes())
        return Path(shutil.copy(source, tmp_path_factory.mktemp(f"{name}-copy")))

    return get_database


@pytest.fixture
def copy_screen(tmp_path):
    """Return a function that copies a database into `tmp_path` and returns its `Screen`."""
    return lambda path: hetdb.Screen(shutil.copy(path, tmp_path))


@pytest.fixture(scope="session")
def empty_file(build_database_once):
    """A migrated database with no plates."""

    def build(directory):
        connection.open_store(directory / "empty.duckdb", create=True).close()
        return directory / "empty.duckdb"

    return build_database_once("empty", build)


@pytest.fixture(scope="session", autouse=True)
def database_template(empty_file):
    """Create new databases by copying `empty_file`, which saves 0.6 s of DDL each.

    Yields the original `create_file`.
    """
    create_file, content = connection.create_database_file, empty_file.read_bytes()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(connection, "create_database_file", lambda path: path.write_bytes(content))
        yield create_file


@pytest.fixture
def no_database_template(database_template, monkeypatch):
    """Create new databases by running the migrations, for tests of creation itself."""
    monkeypatch.setattr(connection, "create_database_file", database_template)


@pytest.fixture(scope="session")
def data():
    """The folder of real files, which are not ours to ship."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("HETDB_TEST_DATA", default))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no real test data in {folder}; set HETDB_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def lamin_file(data, build_database_once):
    """The real lamin screen, validated. Do not change it: `lamin` is a copy."""

    def build(directory):
        source_directory = data / "screens" / "lamin-sirna"
        screen = hetdb.Screen(directory / "lamin.duckdb")
        screen.load(
            source_directory / "exports",
            layout=source_directory / "layout.csv",
            readout="lamin_a=Nuclei Selected - Intensity Nucleus Region Exp3Cam2 Mean",
            positive="LMNA",
            reference="HTIF00177",
        )
        screen.validate()
        return screen.path

    return build_database_once("lamin", build)


@pytest.fixture(scope="session")
def small_file(build_database_once):
    """Six simulated plates, validated; P0005 is weakly induced. `small` is a copy."""

    def build(directory):
        simulated = SimulatedScreen(6, 100, kinds={5: "weak"})
        screen = load_simulated(directory, simulated, reference=["P0001", "P0002"])
        screen.validate()
        return screen.path

    return build_database_once("small", build)


@pytest.fixture(scope="session")
def found_file(small_file, build_database_once):
    """The small simulated screen after `findings`. Do not change it."""

    def build(directory):
        screen = hetdb.Screen(shutil.copy(small_file, directory))
        screen.findings()
        return screen.path

    return build_database_once("found", build)


@pytest.fixture(scope="session")
def painted_file(build_database_once):
    """Three simulated Cell Painting plates, validated with no readout. `painted` is a copy."""

    def build(directory):
        write_painted_exports(directory)
        screen = hetdb.Screen(directory / "painted.duckdb")
        screen.load(directory / "exports", layout=directory / "platemap.csv")
        screen.validate()
        return screen.path

    return build_database_once("painted", build)


@pytest.fixture
def painted(painted_file, copy_screen):
    return copy_screen(painted_file)


@pytest.fixture
def lamin(lamin_file, copy_screen):
    return copy_screen(lamin_file)


@pytest.fixture
def small(small_file, copy_screen):
    return copy_screen(small_file)


@pytest.fixture
def cli(capfd):
    """Run a command in this process; return its exit status, output and errors."""

    def run(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return Finished(status, *capfd.readouterr())

    return run
