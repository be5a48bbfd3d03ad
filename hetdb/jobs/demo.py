"""The job of `hetdb demo`: simulate a screen's files, and run the main job on them."""

from pathlib import Path

from hetdb.analyses.registry import collect_demo_settings
from hetdb.errors import InputError
from hetdb.jobs.database import Database
from hetdb.jobs.qc import run_screen
from hetdb.progress import log

MARKER_FILE_NAME = "SIMULATED.txt"
_MARKER_TEXT = (
    "These files were simulated by `hetdb demo`, which overwrites them. Nothing was measured.\n"
)


def run_demo(database: Database, plate_count: int, cells_per_well: int, seed: int) -> None:
    """Write simulated exports and a plate map beside `database`, and run them."""
    from hetdb.analyses.simulated_screen import Kind, SimulatedScreen

    if plate_count < 1 or cells_per_well < 1 or seed < 0:
        raise InputError("plates and cells must be at least 1, and seed at least 0.")
    directory = database.path.parent
    _prepare_directory(directory, database.path)
    kinds: dict[int, Kind] = {7: "weak", 8: "weak", 11: "clipped", 14: "weak", 16: "skipped"}
    simulated = SimulatedScreen(plate_count, cells_per_well, seed, kinds=kinds)
    log.info(f"writing a simulated screen of {plate_count} plates to {directory}")
    exports, plate_map = simulated.write_files(directory)
    options = {
        "layout": plate_map,
        "readout": "pSTAT3=signal",
        "reference": simulated.plate_names[:4],
        "settle": False,
        "config": collect_demo_settings(),
    }
    run_screen(database, [exports], options)


def _prepare_directory(directory: Path, database_path: Path) -> None:
    """Create `directory`, deleting only files that an earlier demo wrote there."""
    if (directory / MARKER_FILE_NAME).exists():
        for path in [database_path, *(directory / "exports").glob("P[0-9]*.csv")]:
            path.unlink(missing_ok=True)
    elif directory.is_file() or any(
        (directory / name).exists() for name in (database_path.name, "exports", "platemap.csv")
    ):
        raise InputError(
            f"{directory} contains files that the demo would overwrite. Name a new directory."
        )
    directory.mkdir(parents=True, exist_ok=True)
    (directory / MARKER_FILE_NAME).write_text(_MARKER_TEXT, encoding="utf-8")
