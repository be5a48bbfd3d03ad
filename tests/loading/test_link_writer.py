import json
from urllib.parse import urlsplit

import fsspec
import pandas as pd
import pytest

import hetdb
from hetdb.analyses.simulated_screen import SimulatedScreen
from hetdb.errors import InputError
from tests.exports import write_cells

CELLS_SQL = "select * from cells order by source_id, source_row"
STATUS_SQL = "select plate, status from plate_status order by plate"


def fetch_frame(screen, sql):
    with hetdb.connect(screen.path, read_only=True) as con:
        return con.execute(sql).df()


def test_linked_files_show_the_same_cells_as_copied_ones(tmp_path):
    directory = tmp_path / "it's [1]"
    write_cells(
        directory / "a.parquet", ["P1", "P2"], ["a1", "B - 2"], Site=2.0, dose="1.5", note=" x "
    )
    write_cells(directory / "b*.parquet", ["P3"], extra=7)
    write_cells(directory / "c.csv", ["P4"])
    time_course = {
        "Row": [2] * 4,
        "Column": 3,
        "Timepoint": [0, 0, 1, 1],
        "signal": 1.0,
        "Signal": 2.0,
    }
    fields = {"well": ["A01"] * 3 + ["A02"] * 2, "field": [1, 2, 3, 1, 1], "signal": 1.0}
    pd.DataFrame(fields).to_parquet(directory / "P6.parquet")
    pd.DataFrame(time_course).to_parquet(directory / "P5.parquet")
    linked, copied = (hetdb.Screen(tmp_path / f"{name}.duckdb") for name in ("linked", "copied"))
    linked.load(directory, link=True)
    copied.load(directory)
    pd.testing.assert_frame_equal(
        fetch_frame(linked, CELLS_SQL), fetch_frame(copied, CELLS_SQL), check_like=True
    )
    for sql in ("from wells order by all", "select plate, fingerprint from plates order by all"):
        pd.testing.assert_frame_equal(fetch_frame(linked, sql), fetch_frame(copied, sql))
    assert len(fetch_frame(linked, "from cell_data")) == 6
    wells = fetch_frame(linked, "from wells where plate = 'P6' order by well")
    assert wells["n_fields"].tolist() == [3, 1]


def test_a_link_definition_uses_the_aliases_that_released_databases_store(tmp_path):
    screen = hetdb.Screen(tmp_path / "s.duckdb")
    screen.load(write_cells(tmp_path / "a.parquet"), link=True)
    [definition] = map(json.loads, fetch_frame(screen, "from link_shapes")["definition"])
    assert (definition["field"], definition["columns"]) == ("known.field", {"signal": "file.c2"})


def test_a_query_of_one_plate_opens_only_its_file(tmp_path):
    files = [write_cells(tmp_path / "in" / f"{n}.parquet", [f"P{n}"], n=500) for n in range(4)]
    screen = hetdb.Screen(tmp_path / "s.duckdb")
    screen.load(files[3], files[0], link=True)
    screen.load(tmp_path / "in", link=True)
    with hetdb.connect(screen.path, read_only=True) as con:
        for corrupted_file in (files[1], files[3]):
            corrupted_file.write_text("no longer Parquet")
        assert con.execute("select count(signal) from cells where plate = 'P2'").fetchall() == [
            (1000,)
        ]


@pytest.fixture
def linked_screen(tmp_path):
    exports, plate_map = SimulatedScreen(3, 40).write_files(tmp_path, "parquet")
    screen = hetdb.Screen(tmp_path / "s.duckdb")
    screen.load(exports, layout=plate_map, readout="signal", reference="P0001", link=True)
    screen.validate()
    return screen, exports


def test_a_changed_file_is_unchecked_until_it_is_loaded_again(linked_screen):
    screen, exports = linked_screen
    path = exports / "P0002.parquet"
    before = fetch_frame(screen, STATUS_SQL)
    pd.read_parquet(path).assign(signal=5.0).to_parquet(path)
    assert list(fetch_frame(screen, STATUS_SQL)["status"] != before["status"]) == [
        False,
        True,
        False,
    ]
    assert fetch_frame(screen, STATUS_SQL)["status"][1] == "unchecked"
    with pytest.raises(InputError, match=r"P0002\.parquet \(changed\)"):
        screen.validate()
    screen.load(exports)
    assert screen.validate()["status"][1] == "failed"
    assert fetch_frame(screen, "from cell_data").empty


def test_missing_files_can_be_restored_moved_or_removed(linked_screen, tmp_path):
    screen, exports = linked_screen
    before = fetch_frame(screen, STATUS_SQL)
    moved = exports.rename(tmp_path / "moved")
    assert set(fetch_frame(screen, STATUS_SQL)["status"]) == {"unchecked"}
    screen.remove("P0003")
    with pytest.raises(InputError, match="missing"):
        screen.refresh()
    (moved / "P0003.parquet").unlink()
    moved.rename(exports)
    screen.refresh(all=True)
    assert len(fetch_frame(screen, "from well_metrics")) == 768
    screen.load(exports.rename(moved), link=True)
    assert list(screen.validate()["status"]) == list(before["status"][:2])


def test_files_link_through_fsspec(tmp_path):
    filesystem, directory = fsspec.filesystem("memory"), f"/{tmp_path.name}"
    filesystem.pipe(f"{directory}/a.parquet", write_cells(tmp_path / "a.parquet").read_bytes())
    screen = hetdb.Screen(tmp_path / "s.duckdb")
    screen.load(f"memory://{directory}", link=True)
    assert fetch_frame(screen, CELLS_SQL)["signal"].sum() == 18
    filesystem.rm(directory, recursive=True)
    assert list(fetch_frame(screen, "from stale_links")["problem"]) == ["missing"]


class HostFileSystem(fsspec.AbstractFileSystem):
    """Like FTP's, it is bound to one host, and its paths lack the host. It serves `directory`."""

    protocol = "hosted"
    cachable = False
    directory = None

    def __init__(self, host, **options):
        super().__init__()
        self._local = fsspec.filesystem(
            "dir", path=str(self.directory / host), target_protocol="file"
        )

    @classmethod
    def _strip_protocol(cls, path):
        return urlsplit(path).path

    @staticmethod
    def _get_kwargs_from_urls(url):
        return {"host": urlsplit(url).netloc}

    def ls(self, path, detail=True, **options):
        entries = self._local.ls(path.lstrip("/"), detail=True)
        return [entry | {"name": "/" + entry["name"]} for entry in entries]

    def _open(self, path, mode="rb", **options):
        return self._local.open(path.lstrip("/"), mode)


def test_a_url_keeps_its_host(tmp_path, monkeypatch):
    monkeypatch.setattr(HostFileSystem, "directory", tmp_path)
    fsspec.register_implementation("hosted", HostFileSystem, clobber=True)
    for host, start in (("one", 0), ("two", 100)):
        write_cells(tmp_path / host / "data/a.parquet", plates=[host], start=start)
    screen = hetdb.Screen(tmp_path / "s.duckdb")
    screen.load(["hosted://one/data", "hosted://two/data"], link=True)
    paths = fetch_frame(screen, "select path from sources order by path")["path"]
    assert list(paths) == ["hosted://one/data/a.parquet", "hosted://two/data/a.parquet"]
    sums = fetch_frame(
        screen, "select sum(signal) as total from cells group by plate order by plate"
    )
    assert list(sums["total"]) == [18, 618]


def test_a_url_with_a_password_is_not_stored(tmp_path):
    with pytest.raises(InputError, match="password") as raised:
        hetdb.Screen(tmp_path / "s.duckdb").load("memory://me:secret@host/a.parquet", link=True)
    assert "secret" not in str(raised.value)


@pytest.mark.usefixtures("no_database_template")
def test_the_command_that_creates_a_database_can_link(tmp_path, cli):
    path = tmp_path / "cells.parquet"
    pd.DataFrame({"plate": "P1", "well": ["A01", "A02"] * 5, "signal": range(10)}).to_parquet(path)
    assert cli("load", tmp_path / "new.duckdb", path, "--link").status == 0
