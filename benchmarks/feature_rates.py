"""Measures the misses and false alarms of the rule on all features, which docs/profiles.md gives.

Run `python -m benchmarks.feature_rates [LAMIN_DIRECTORY]`. The rule's functions run on arrays of
negative-control cells, with the default settings.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import hetdb
from benchmarks.simulated_profiles import CHANNELS, FactorModel, ImageModel
from hetdb.qc.feature_checks import summarize_changed_features
from hetdb.qc.feature_names import group_features, is_feature
from hetdb.settings.checks import Checks
from hetdb.stats.feature_checks import build_feature_baseline
from hetdb.stats.groups import Groups

FEATURE_COUNT, WELL_COUNT, CELL_COUNT = 108, 16, 80
SCREEN_COUNT, CLEAN_PLATES_PER_SCREEN = 20, 20
STAINS = (0.02, 0.1, 0.25, 0.5)


def to_features(values):
    """Return features × wells × cells as each feature's sorted wells."""
    offsets = np.arange(values.shape[1] + 1) * values.shape[2]
    return [Groups(wells.ravel(), offsets) for wells in np.sort(values)]


def build_judge(features, reference_plates):
    """Return a function of a plate that gives whether it fails, and the group that it names."""
    groups = group_features(features)
    baselines = [
        build_feature_baseline(plates, "auto", "auto")
        for plates in zip(*reference_plates, strict=True)
    ]

    def judge_plate(plate):
        is_changed = np.array(
            [
                baseline.compute_qc_ks(wells).mean() > baseline.max_qc_ks
                for baseline, wells in zip(baselines, plate, strict=True)
            ]
        )
        row = summarize_changed_features(is_changed, groups, Checks())
        has_failed = row["pct_changed"] > row["max_pct_changed"]
        has_failed |= row.get("pct_changed_in_group", 0) > row["max_pct_changed_in_group"]
        return bool(has_failed), row.get("feature_group", "")

    return judge_plate


def measure_simulated_rates(model, reference_count, has_faulty_reference):
    rng = np.random.default_rng(reference_count)
    counts = Counter()

    def simulate_plate(stains=None):
        return to_features(model.simulate_plate(rng, WELL_COUNT, CELL_COUNT, stains))

    for screen_index in range(SCREEN_COUNT):
        channel = CHANNELS[screen_index % len(CHANNELS)]
        reference = [simulate_plate() for _ in range(reference_count - has_faulty_reference)]
        reference += [simulate_plate({channel: 0.1})] * has_faulty_reference
        judge_plate = build_judge(model.features, reference)
        for _ in range(CLEAN_PLATES_PER_SCREEN):
            counts["clean"] += judge_plate(simulate_plate())[0]
        for stain in STAINS:
            has_failed, group = judge_plate(simulate_plate({channel: stain}))
            counts[stain] += has_failed
            counts["named"] += has_failed and group.startswith(channel)
    failed_count = sum(counts[stain] for stain in STAINS)
    print(
        f"{type(model).__name__}, {reference_count} reference plates,"
        f" {int(has_faulty_reference)} faulty: {counts['clean']} of"
        f" {SCREEN_COUNT * CLEAN_PLATES_PER_SCREEN} clean plates fail; of {SCREEN_COUNT} plates,"
        f" { ({stain: counts[stain] for stain in STAINS}) } fail by stain left;"
        f" {counts['named']} of {failed_count} name the channel",
        flush=True,
    )


def load_lamin(directory: Path, lamin_directory: Path) -> hetdb.Screen:
    screen = hetdb.Screen(directory / "lamin.duckdb")
    screen.load(lamin_directory / "exports", layout=lamin_directory / "layout.csv")
    return screen


def measure_lamin_rates(screen, trial_count=200):
    """Judge wells drawn from one plate's real negative controls against the other plate's."""
    features = list(filter(is_feature, screen.sql("from cells").select_dtypes(float).columns))
    cells = screen.sql("from cells inner join layout using (plate, well) where role = 'negative'")
    plates = [
        [well[features].to_numpy().T for _, well in plate.groupby("well") if len(well) >= 30]
        for _, plate in cells.groupby("plate")
    ]
    channel_indices = [index for index, name in enumerate(features) if "Intensity" in name]
    rng = np.random.default_rng(0)
    counts = Counter()

    def resample_plate(wells, scales=1.0):
        drawn = [wells[index] * scales for index in rng.integers(len(wells), size=len(wells))]
        return [Groups.from_lists(lists).to_sorted() for lists in zip(*drawn, strict=True)]

    for trial in range(trial_count):
        reference, wells = plates[trial % 2], plates[1 - trial % 2]
        judge_plate = build_judge(features, [resample_plate(reference)])
        counts[f"unchanged plate {2 - trial % 2}"] += judge_plate(resample_plate(wells))[0]
        for stain in STAINS:
            scales = np.ones((len(features), 1))
            scales[channel_indices[trial // 2 % 2]] = stain
            counts[stain] += judge_plate(resample_plate(wells, scales))[0]
    print(f"lamin, {list(map(len, plates))} wells: of {trial_count} plates, {dict(counts)} fail")


if __name__ == "__main__":
    for model in (ImageModel(FEATURE_COUNT), FactorModel(FEATURE_COUNT)):
        for case in ((8, False), (4, True), (1, False)):
            measure_simulated_rates(model, *case)
    for argument in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as temp_directory:
            measure_lamin_rates(load_lamin(Path(temp_directory), Path(argument)))
