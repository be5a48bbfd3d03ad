"""The simulated screens that the benchmarks share, cached in build/ between runs."""

import shutil
from pathlib import Path

import hetdb
from hetdb.analyses.simulated_screen import SimulatedScreen

CACHE_DIRECTORY = Path(__file__).parents[1] / "build" / "screens"
REFERENCE_PLATES = [f"P{number:04}" for number in range(1, 9)]


def create_simulation(plate_count: int = 117) -> SimulatedScreen:
    """Return a simulation with the paper's 757 cells per well: 34 million in 117 plates."""
    return SimulatedScreen(
        plate_count, 757, kinds=dict.fromkeys(range(12, plate_count, 13), "weak")
    )


def ensure_exports(plate_count: int = 117) -> tuple[Path, Path]:
    """Return the simulation's Parquet directory and plate map, writing them if not cached."""
    directory = CACHE_DIRECTORY / str(plate_count)
    if not (directory / "platemap.csv").exists():
        create_simulation(plate_count).write_files(directory, "parquet")
    return directory / "exports", directory / "platemap.csv"


def load_screen(temp_directory: Path, plate_count: int = 117) -> hetdb.Screen:
    """Return the simulated screen, loaded and refreshed, with eight named reference plates."""
    export_directory, plate_map = ensure_exports(plate_count)
    screen = hetdb.Screen(temp_directory / f"screen{plate_count}.duckdb")
    screen.load(export_directory, layout=plate_map, readout="signal", reference=REFERENCE_PLATES)
    screen.refresh()
    return screen


def copy_screen(screen: hetdb.Screen, name: str) -> hetdb.Screen:
    return hetdb.Screen(shutil.copy(screen.path, screen.path.with_stem(name)))
