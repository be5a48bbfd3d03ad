"""Random sequences of a lab's actions, checked against a model and against a fresh build.

Set HETDB_TEST_SEQUENCES to run more and longer sequences than the suite does.
"""

import os
import random

import pandas as pd
import pytest

from tests.lab_directory import LabDirectory, simulate_cells

SEQUENCE_COUNT = int(os.environ.get("HETDB_TEST_SEQUENCES", "1"))
PLATE_NAMES = ["P1", "P2", "P3", "P4"]
COMPARED_QUERIES = [
    "select plate, readout, status, reasons, review, needs_review from plate_status order by all",
    "from well_metrics order by plate, well",
    "from plate_qc order by plate",
    "from analysis_plates order by all",
    "from treatments order by replicate_group",
]


class LabModel:
    """Performs each action on `lab`, and predicts its plates and decisions without hetdb."""

    def __init__(self, lab, rng):
        self.lab, self.rng = lab, rng
        # A plate's version is the seed of its values.
        self.loaded_versions = {"R": 0, "P1": 0, "P2": 0}
        self.versions_by_file = {"P1.csv": {"P1": 0}, "P2.csv": {"P2": 0}}
        self.file_by_plate = {"P1": "P1.csv", "P2": "P2.csv"}
        self.rejected_versions = {}
        self.map_options, self.settings = {}, {}
        self.change_count = 0

    def write_file(self, name, versions):
        """Write `versions` with bytes that no earlier file had, and load the directory."""
        self.change_count += 1
        frames = [simulate_cells(*item).assign(area=self.change_count) for item in versions.items()]
        if name.startswith("U"):  # Only the file's name gives the plate.
            frames = [frames[0].drop(columns="plate")]
        self.lab.write_export(name, *frames, lineterminator=self.rng.choice(["\n", "\r\n"]))
        self.versions_by_file[name] = versions
        self.file_by_plate |= dict.fromkeys(versions, name)
        self.loaded_versions |= versions
        self.lab.screen.load(self.lab.exports)

    def add_unnamed_export(self):
        name = f"Unnamed{self.change_count}"
        self.write_file(f"{name}.csv", {name: 0})

    def overwrite_export(self):
        name = self.rng.choice([name for name in self.versions_by_file if name.startswith("P")])
        plates = [plate for plate in PLATE_NAMES if self.file_by_plate.get(plate, name) == name]
        selected = self.rng.sample(plates, self.rng.randint(1, min(2, len(plates))))
        self.write_file(name, {plate: self.rng.randrange(3) for plate in selected})

    def save_export_again(self):
        """Save a file with the same readout values, preferably one with a rejected plate."""
        rejected = [
            name
            for name, versions in self.versions_by_file.items()
            if versions.keys() & self.rejected_versions
        ]
        name = self.rng.choice(rejected or list(self.versions_by_file))
        self.write_file(name, self.versions_by_file[name])

    def rename_export(self):
        name = self.rng.choice(list(self.versions_by_file))
        new_name = name.replace(".csv", "_done.csv")
        (self.lab.exports / name).rename(self.lab.exports / new_name)
        self.versions_by_file[new_name] = self.versions_by_file.pop(name)
        for plate, file in list(self.file_by_plate.items()):
            if file == name:  # No file has a plate that an overwritten export left behind.
                is_in_file = plate in self.versions_by_file[new_name]
                self.file_by_plate[plate] = new_name if is_in_file else ""
        self.lab.screen.load(self.lab.exports)

    def remove_plate(self):
        if plates := sorted(self.loaded_versions.keys() - {"R"}):
            self.lab.screen.remove(plate := self.rng.choice(plates))
            del self.loaded_versions[plate]

    def load_named_file(self):
        name = self.rng.choice(list(self.versions_by_file))
        self.lab.screen.load(self.lab.exports / name)
        self.loaded_versions |= self.versions_by_file[name]

    def review_plate(self):
        if plates := sorted(self.loaded_versions.keys() - {"R"}):
            plate = self.rng.choice(plates)
            decision = "clear" if plate in self.list_rejected_plates() else "reject"
            self.lab.screen.review(plate, decision=decision, reason="random")
            self.rejected_versions[plate] = self.loaded_versions[plate]
            if decision == "clear":
                del self.rejected_versions[plate]

    def edit_map(self):
        self.change_count += 1
        rows = self.rng.choice(["ABCDEFGH", "ABCDEF"])
        self.map_options = {"treatment": f"drug{self.change_count}", "negative_rows": rows}
        self.lab.write_map(**self.map_options)
        assert set(self.lab.read_status_column().values()) == {"unchecked"}

    def change_settings(self):
        choices = [{"min_z_prime": 0.1}, {"min_cells": 40}, {"features": "signal"}]
        self.settings |= (change := self.rng.choice(choices))
        self.lab.screen.load(self.lab.exports, **change)

    def run_screen(self):
        self.lab.screen.run(self.lab.exports)

    def list_rejected_plates(self):
        return sorted(dict(self.rejected_versions.items() & self.loaded_versions.items()))

    def check_invariants(self):
        """Check the plates and decisions, and that every visible result row is current."""
        lab = self.lab
        cells = pd.concat([simulate_cells(*item) for item in self.loaded_versions.items()])
        totals = dict(lab.query("select plate, sum(signal) from cells group by plate"))
        assert totals == pytest.approx(cells.groupby("plate").signal.sum().to_dict(), rel=1e-12)
        rejected = lab.query("select plate from plate_status where review = 'rejected' order by 1")
        assert [plate for (plate,) in rejected] == self.list_rejected_plates()
        means = cells.groupby(["plate", "well"]).signal.mean()
        for plate, well, raw_mean, is_role_current in lab.query(
            "select plate, well, raw_mean, well_metrics.role = layout.role "
            "from well_metrics left join layout using (plate, well)"
        ):
            assert (raw_mean, is_role_current) == (pytest.approx(means[plate, well]), True)
        pooled_counts = lab.query("select n_wells from treatments where treatment = 'stop'")
        if pooled_counts and not lab.query("from changed_inputs"):
            passed = lab.query("from plate_status where status = 'passed' and review is null")
            assert pooled_counts == [(8 * len(passed),)]

    def build_fresh_lab(self, root):
        fresh = LabDirectory(root)
        fresh.write_map(**self.map_options)
        for plate, version in self.loaded_versions.items():
            fresh.write_export(f"{plate}.csv", simulate_cells(plate, version))
        fresh.run_first_time(**self.settings, **{"findings.treatments": True})
        if rejected := self.list_rejected_plates():
            fresh.screen.review(*rejected, decision="reject", reason="random")
        return fresh


ACTIONS = [
    *(LabModel.add_unnamed_export, LabModel.overwrite_export, LabModel.overwrite_export),
    *(LabModel.save_export_again, LabModel.rename_export, LabModel.load_named_file),
    *(LabModel.remove_plate, LabModel.review_plate, LabModel.review_plate),
    *(LabModel.edit_map, LabModel.change_settings, LabModel.run_screen),
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEQUENCE_COUNT))
def test_any_sequence_of_actions_gives_the_results_of_a_fresh_build(lab, tmp_path, seed):
    model = LabModel(lab, rng := random.Random(seed))
    for action in rng.sample(ACTIONS, len(ACTIONS)) + rng.sample(ACTIONS, min(3 * seed, 12)):
        print(action.__name__)  # Shown if the test fails.
        action(model)
        model.check_invariants()
    model.run_screen()
    model.check_invariants()
    fresh = model.build_fresh_lab(tmp_path)
    for query in COMPARED_QUERIES:
        actual, expected = lab.screen.sql(query), fresh.screen.sql(query)
        assert not expected.empty
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-9, obj=query)
