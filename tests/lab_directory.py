"""A directory of small exports with a plate map and a database, as a lab keeps them."""

import os
import time

import duckdb
import pandas as pd

import hetdb
from tests.screens import simulate_plate


def backdate_file(path, age_seconds=3600):
    os.utime(path, (time.time() - age_seconds,) * 2)
    return path


def query_without_hetdb(path, query):
    """Return the rows of `query` from a client that has none of hetdb's functions."""
    with duckdb.connect(path, read_only=True) as con:
        return con.execute(query).fetchall()


class LabDirectory:
    """Its map has negative controls in column 1, positive ones in 2 and a drug in 3."""

    def __init__(self, root):
        self.root, self.exports, self.map_path = root, root / "exports", root / "map.csv"
        self.exports.mkdir(exist_ok=True)
        self.screen = hetdb.Screen(root / "screen.duckdb")
        self.write_map()

    def write_map(self, treatment="drug", negative_rows="ABCDEFGH"):
        lines = ["well,role,treatment"]
        for row in "ABCDEFGH":
            first = "negative,DMSO" if row in negative_rows else "sample,other"
            lines += [f"{row}01,{first}", f"{row}02,positive,stop", f"{row}03,sample,{treatment}"]
        self.map_path.write_text("\n".join(lines) + "\n")

    def write_export(self, name, *frames, **csv_options):
        pd.concat(frames).to_csv(self.exports / name, index=False, **csv_options)
        return backdate_file(self.exports / name)

    def run_first_time(self, **options):
        defaults = {"layout": self.map_path, "readout": "signal", "reference": "R", "report": False}
        return self.screen.run(self.exports, **defaults | options)

    def query(self, query):
        return query_without_hetdb(self.screen.path, query)

    def read_status_column(self, column="status"):
        return dict(self.query(f"select plate, {column} from plate_status"))


def simulate_cells(name, seed=0):
    """Return the cells of a plate that passes, with a second measurement, `area`."""
    cells = simulate_plate(name, seed, cells=60).drop(columns="role")
    return cells.assign(signal=cells.signal.round(3), area=cells.signal[::-1].to_numpy().round(2))


def build_lab(root, **options):
    """Return a validated `LabDirectory` with the reference R and the plates P1 and P2."""
    lab = LabDirectory(root)
    for name in ("R", "P1", "P2"):
        lab.write_export(f"{name}.csv", simulate_cells(name))
    lab.run_first_time(**options)
    return lab
