"""The jobs that write the HTML report, the workbook and single plots."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hetdb.analyses.registry import ANALYSES, load_analysis_plots
from hetdb.errors import InputError
from hetdb.jobs.configuration import is_layout_current
from hetdb.jobs.database import Database
from hetdb.jobs.queries import export_query
from hetdb.jobs.refresh import open_refreshed, warn_about_unvalidated_plates
from hetdb.jobs.stages import ALL_STAGES
from hetdb.keywords import PathLike
from hetdb.pipeline.fingerprints import find_stale_stages
from hetdb.progress import log
from hetdb.store.connection import has_frozen_results
from hetdb.store.input_files import find_added_files
from hetdb.store.output_files import check_output_path, replace_atomically
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_IMAGE_FORMATS = ("svg", "png", "pdf")
# The lines that the report of every release has in its head.
_REPORT_HEAD_PATTERN = re.compile(
    rb"""content="default-src 'none'; img-src data:; [^"]*">\s+"""
    rb"""<link rel="icon" href="data:,">\s+<title>[^<]*: \d+ of \d+ failed"""
)


def write_report(database: Database, path: PathLike | None) -> Path:
    """Refresh stale results and write the report; return its path."""
    output_path = None if path is None else Path(path).expanduser()
    if output_path and output_path.suffix.lower() != ".html":
        raise InputError(f"{path} must end in .html.")
    with _open_current_results(database) as con:
        warn_about_unvalidated_plates(con)
        return render_report_file(con, database.path, output_path)


def render_report_file(con: Connection, database_path: Path, path: Path | None = None) -> Path:
    """Write the stored results to `path`, by default that of the `report` setting; return it."""
    from hetdb.display.report.page import render_report

    is_named = path is not None
    path = path or get_report_path(con, database_path)
    check_output_path(path, database_path)
    # The setting may be someone else's, as in a database that a colleague sent.
    if not is_named and path.exists() and not _is_report_file(path):
        raise InputError(
            f"{path} exists, and is not a hetdb report. To replace it, run `hetdb report "
            f"{database_path} {path}`; or change the setting publishing.report."
        )
    section_builders = [analysis.build_report_sections for analysis in ANALYSES]
    with replace_atomically(path) as temporary_path:
        html = render_report(con, database_path.stem, section_builders)
        temporary_path.write_text(html, encoding="utf-8")
    log.info(f"wrote the report to {path}")
    return path


def _is_report_file(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_REPORT_HEAD_PATTERN.search(file.read(1024)))


def get_report_path(con: Connection, database_path: Path) -> Path:
    """Return the path that the `report` setting gives, by default a file beside the database."""
    setting = read_settings(con).publishing.report
    name = setting if isinstance(setting, str) else f"{database_path.stem}-report.html"
    return database_path.parent / Path(name).expanduser()


def export_file(
    database: Database, query: PathLike | None, path: PathLike | None, file_format: str | None
) -> Path:
    """Write the rows of `query`, or else the workbook. A `query` without a `path` is the path."""
    if query is not None and path is not None:
        return export_query(database, str(query), Path(path), file_format)
    if (output_path := query or path) is None:
        raise InputError('export needs a path, such as "results.xlsx".')
    return _export_workbook(database, Path(output_path).expanduser(), file_format)


def _export_workbook(database: Database, path: Path, file_format: str | None) -> Path:
    """Refresh stale results and write them to the workbook `path`; return it."""
    from hetdb.publishing.workbook import write_workbook

    if (file_format or path.suffix.lower().removeprefix(".")) != "xlsx":
        raise InputError(f"{path} must end in .xlsx. Other formats need both a query and a path.")
    check_output_path(path, database.path)
    with _open_current_results(database) as con:
        warn_about_unvalidated_plates(con)
        with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            row_counts = write_workbook(con, database.path.name, file)
    summary = ", ".join(f"{name} {row_count:,}" for name, row_count in row_counts.items())
    log.info(f"wrote {path}; rows: {summary}")
    return path


def create_plot(
    database: Database,
    name: str,
    path: PathLike | None,
    readout: str | None,
    options: Mapping[str, Any],
) -> Figure:
    """Draw the plot `name` from current results, and save it if `path` is given."""
    from hetdb.display.plots import registry, style

    output_path = None if path is None else Path(path).expanduser()
    image_format = output_path.suffix.lower().removeprefix(".") if output_path else ""
    if output_path:
        check_output_path(output_path, database.path)
        if image_format not in _IMAGE_FORMATS:
            raise InputError(f"{output_path} must end in one of: .{', .'.join(_IMAGE_FORMATS)}.")
    with _open_current_results(database) as con:
        figure = registry.draw_plot(con, name, readout, options, load_analysis_plots())
    if output_path:
        with replace_atomically(output_path) as temporary_path:
            style.save_figure(figure, temporary_path, image_format)
    return figure


def list_plots() -> dict[str, str]:
    """Return each plot's description, by name."""
    from hetdb.display.plots import registry

    return registry.describe_plots(load_analysis_plots())


@contextmanager
def _open_current_results(database: Database) -> Iterator[Connection]:
    """Open the database with its results up to date: for writing only if some are stale."""
    with database.open_file(read_only=True) as con:
        if has_frozen_results(con) or (
            is_layout_current(con)
            and not find_added_files(con)
            and not find_stale_stages(con, read_settings(con), ALL_STAGES)
        ):
            yield con
            return
    with open_refreshed(database) as con:
        yield con
