"""The jobs of `hetdb publish` and `hetdb dashboard`, and the files that `run` publishes to."""

from pathlib import Path

import duckdb

from hetdb.errors import InputError, UnavailableError
from hetdb.jobs.database import Database
from hetdb.jobs.options import drop_none_values
from hetdb.jobs.refresh import open_refreshed, warn_about_unvalidated_plates
from hetdb.jobs.stages import ALL_STAGES
from hetdb.keywords import PathLike
from hetdb.progress import log
from hetdb.settings import Settings
from hetdb.settings.publishing import PublishTarget
from hetdb.store.older_format import is_overlay
from hetdb.store.output_files import check_output_path
from hetdb.store.publication_marker import is_published
from hetdb.store.settings import read_settings, write_settings
from hetdb.store.statements import Connection, open_transaction

type TargetsByPath = dict[Path, PublishTarget]


def publish_results(
    database: Database, out: PathLike | None, parquet: bool | None, cells: bool | None, once: bool
) -> list[Path]:
    """Publish to `out`, or to every stored target; store the targets unless `once`."""
    changes = drop_none_values(parquet=parquet, cells=cells)
    with open_refreshed(database) as con:
        settings = read_settings(con)
        targets = resolve_publish_targets(database.path, settings)
        paths = _select_paths(targets, out)
        if not paths or (out is None and changes):
            raise InputError(f"name the file to write: hetdb publish {database.path} OUT.duckdb")
        warn_about_unvalidated_plates(con)
        for path in paths:
            target = targets.get(path, PublishTarget(path=str(path))).model_copy(update=changes)
            publish_to_target(con, database.path, path, target, allow_other_source=out is not None)
            targets[path] = target
        if not once:
            _store_targets(con, settings, targets)
        return paths


def stop_publishing(database: Database, out: PathLike | None) -> list[Path]:
    """Remove `out`, or every file, from the stored targets; return the removed paths."""
    with database.open_file() as con:
        settings = read_settings(con)
        targets = resolve_publish_targets(database.path, settings)
        paths = _select_paths(targets, out)
        for path in paths:
            if targets.pop(path, None) is None:
                other_paths = ", ".join(map(str, targets)) or "no file"
                raise InputError(f"`run` does not publish to {path}, but to {other_paths}.")
            log.info(f"`run` no longer publishes to {path}; the file is not deleted")
        _store_targets(con, settings, targets)
        return paths


def write_dashboard(database: Database, out: PathLike | None) -> Path:
    """Write the Superset dashboard of a published file to `out`, or beside that file."""
    from hetdb.publishing.superset import write_superset_dashboard

    path = database.path
    output_path = Path(out).expanduser() if out else path.with_name(f"{path.stem}-superset.zip")
    check_output_path(output_path, path)
    if output_path.suffix.lower() != ".zip":
        raise InputError(f"{output_path} will be a ZIP file. Name it {output_path.stem}.zip.")
    with database.open_file(read_only=True, as_published=True) as con:
        if not is_published(con):
            raise InputError(
                f"{path} is a working file, which a dashboard would lock. Run "
                f"`hetdb publish {path} OUT.duckdb`, then `hetdb dashboard OUT.duckdb`."
            )
        if is_overlay(con):
            raise InputError(f"{path} was published by an earlier hetdb. Publish it again first.")
        write_superset_dashboard(con, path, output_path)
    log.info(f"wrote {output_path}; import it on Superset's Dashboards page")
    return output_path


def resolve_publish_targets(database_path: Path, settings: Settings) -> TargetsByPath:
    """Return the stored targets by absolute path."""
    return {
        (database_path.parent / Path(target.path).expanduser()).resolve(): target
        for target in settings.publishing.targets
    }


def publish_to_target(
    con: Connection,
    database_path: Path,
    path: Path,
    target: PublishTarget,
    allow_other_source: bool = False,
) -> None:
    """Write the copy at `path`. `allow_other_source` lets it replace another screen's copy."""
    from hetdb.publishing.writer import check_publish_target, publish_database

    check_publish_target(
        path, database_path, parquet=target.parquet, allow_other_source=allow_other_source
    )
    settings = read_settings(con)
    disabled_tables = [
        table
        for stage in ALL_STAGES
        if not stage.is_enabled(settings)
        for table in stage.output_tables
    ]
    try:
        publish_database(
            con,
            database_path,
            path,
            parquet=target.parquet,
            cells=target.cells,
            disabled_tables=disabled_tables,
        )
    except (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException) as error:
        raise UnavailableError(f"{path} could not be written: {error}") from error
    log.info(f"published the results{' and the cells' if target.cells else ''} to {path}")


def _select_paths(targets: TargetsByPath, out: PathLike | None) -> list[Path]:
    return list(targets) if out is None else [Path(out).expanduser().resolve()]


def _store_targets(con: Connection, settings: Settings, targets: TargetsByPath) -> None:
    values = [target.model_dump() for target in targets.values()]
    with open_transaction(con):
        write_settings(con, settings.merge_changes({"publishing": {"targets": values or None}}))
