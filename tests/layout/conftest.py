import logging
import shutil

import pytest

from hetdb.jobs.configuration import apply_settings
from hetdb.layout.map_storage import store_plate_maps
from hetdb.readers.wells import parse_wells
from hetdb.settings import Settings
from hetdb.store.connection import open_store
from hetdb.store.statements import open_transaction


class LayoutDatabase:
    """A database with plates and wells but no cells, and a directory for its plate maps."""

    def __init__(self, con, directory):
        self.con, self.directory = con, directory

    def add_plates(self, *names, wells="A1:B3", barcode=None):
        well_names = parse_wells(wells) if isinstance(wells, str) else wells
        for name in names:
            self.con.execute(
                "insert into plates by name select $1 as plate, $2 as barcode, "
                "now() as loaded_at, count(*) as plate_id, '' as fingerprint from plates",
                [name, barcode or name],
            )
            self.con.execute("insert into wells select ?, unnest(?), 100, null", [name, well_names])
        return self

    def write_file(self, name, text):
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def apply_maps(self, *maps, **changes):
        """Store `maps` (paths, or the text of map.csv) and apply the settings `changes`."""
        paths = [
            self.write_file("map.csv", item) if isinstance(item, str) else item for item in maps
        ]
        settings = Settings().merge_changes(changes)
        with open_transaction(self.con):
            store_plate_maps(self.con, paths, settings)
            apply_settings(self.con, settings)
        return self

    def fetch_layout(self, columns, where="true"):
        query = f"select {columns} from layout where {where} order by plate, well"
        return [row if len(row) > 1 else row[0] for row in self.con.execute(query).fetchall()]

    def count_wells(self, column="role"):
        query = f"select {column}, count(*) from layout group by all"
        return dict(self.con.execute(query).fetchall())


@pytest.fixture
def database(empty_file, tmp_path, caplog):
    caplog.set_level(logging.INFO, "hetdb")
    with open_store(shutil.copy(empty_file, tmp_path / "screen.duckdb")) as con:
        yield LayoutDatabase(con, tmp_path)
