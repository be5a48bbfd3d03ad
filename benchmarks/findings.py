"""Scores, hits and shapes

Each command is timed once as a whole process, with its kernels already compiled, on a fresh copy of
the validated simulated screen of 117 plates (44,928 wells, 34 million cells). `scores` computes all
nine scores, of the readout and of the cell count; it is compared with `hetdb refresh --all` with no
analysis enabled. The million histograms are simulated mixtures of two peaks, with 300 cells each.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import screens
from benchmarks.harness import HETDB_EXECUTABLE, BenchmarkResult, measure_min_time, measure_process
from hetdb.analyses.findings.clustering import cluster_histograms

COMMAND_DESCRIPTIONS = {
    "scores": "scores of every well",
    "treatments": "replicates pooled",
    "hits": "hits by mean and by shape",
    "dose-response": "every compound's two curves",
    "shapes": "shape classes, forest and tree",
}


def run_benchmark(temp_directory: Path, plate_count: int = 117) -> Iterator[BenchmarkResult]:
    screens.load_screen(temp_directory, 8).findings()
    screen = screens.load_screen(temp_directory, plate_count)
    screen.validate()  # Otherwise each analysis would validate first.
    refresh_seconds, _ = measure_process(HETDB_EXECUTABLE, "refresh", screen.path, "--all")
    for command, description in COMMAND_DESCRIPTIONS.items():
        copy_path = screens.copy_screen(screen, "analysed").path
        seconds, gigabytes = measure_process(HETDB_EXECUTABLE, command, copy_path)
        copy_path.unlink()
        result = BenchmarkResult(f"`hetdb {command}`: {description}", seconds, gigabytes=gigabytes)
        if command == "scores":
            result = replace(
                result, peer="hetdb refresh --all", peer_seconds=refresh_seconds, target="0.5×"
            )
        yield result

    rng = np.random.default_rng(0)
    peaks = np.exp(-((np.arange(30) - rng.uniform(2, 27, (2, 5000, 1))) ** 2) / 8).sum(axis=0)
    probabilities = (peaks / peaks.sum(axis=1, keepdims=True))[rng.integers(5000, size=1_000_000)]
    histograms: np.ndarray = (rng.multinomial(300, probabilities) / 300).astype(np.float32)
    yield BenchmarkResult(
        "a million histograms clustered",
        measure_min_time(lambda: cluster_histograms(histograms, 8), 1),
    )
