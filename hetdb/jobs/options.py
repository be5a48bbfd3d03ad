"""Applies a command's shared options (`hetdb.keywords`): sources, plate maps and settings."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from hetdb.errors import InputError
from hetdb.jobs.configuration import check_reference_plates
from hetdb.jobs.database import Database
from hetdb.jobs.readout_parsing import parse_readouts
from hetdb.jobs.refresh import apply_settings_with_rollback
from hetdb.jobs.stale_results import withdraw_stale_results
from hetdb.keywords import UNCHANGED, SourceKeywords
from hetdb.preloading import (
    REPORT_MODULES,
    VALIDATION_MODULES,
    start_preloading,
    wait_for_preloading,
)
from hetdb.settings import Settings
from hetdb.settings.options import merge_assay_wells, merge_options
from hetdb.store.resource_limits import release_memory
from hetdb.store.settings import read_settings, write_settings
from hetdb.store.statements import Connection, fetch_scalar, open_transaction

type Options = Mapping[str, Any]


@dataclass
class Request:
    """A command's validated options, before any of them is stored.

    `apply_request` adds `readout_specifications` to `settings`, and appends to `load_errors` the
    reason for each plate that could not be loaded. It imports `preloaded_modules` while it loads.
    """

    settings: Settings
    plate_maps: list[Path]
    readout_specifications: list[str]
    load_arguments: dict[str, Any]
    load_errors: list[str] = field(default_factory=list)
    preloaded_modules: Sequence[str] = ()


@contextmanager
def open_with_options(
    database: Database, options: Options, *, create: bool = False, preload: bool = False
) -> Iterator[tuple[Connection, Request]]:
    """Open the database for writing, and validate `options` against its settings.

    With `preload`, the libraries for validation and the report are imported while cells are loaded.
    """
    try:
        if create and not database.path.exists():  # An invalid option must not leave an empty file.
            settings = _build_request(Settings(), options).settings
            if preload:
                import_module("hetdb.loading.loader")  # See `hetdb.preloading`.
                start_preloading(list_preloaded_modules(settings))
        with database.open_file(create=create) as con:
            request = _build_request(read_settings(con), options)
            if preload:
                request.preloaded_modules = list_preloaded_modules(request.settings)
            yield con, request
    finally:
        wait_for_preloading()


@contextmanager
def apply_request(
    con: Connection, request: Request, sources: Sequence[Any] = ()
) -> Iterator[Settings]:
    """Load `sources`, then store and yield the request's settings.

    If the block raises `InputError`, the earlier settings are restored. Loaded cells are kept.
    """
    stored = read_settings(con)
    if sources:
        request.load_errors += _load_sources(con, sources, stored, request)
    if request.readout_specifications:
        readouts = parse_readouts(con, request.readout_specifications, request.settings)
        request.settings = request.settings.merge_changes({"readouts": readouts})
    settings = request.settings
    with _prepend_load_errors(request.load_errors):
        has_new_references = _list_reference_plates(settings) - _list_reference_plates(stored)
        if has_new_references and fetch_scalar(con, "select count(*) from plates"):
            check_reference_plates(con, settings)
        with apply_settings_with_rollback(con, settings, request.plate_maps):
            yield settings


def drop_none_values(**values: Any) -> dict[str, Any]:
    """Return the keywords whose value is not None."""
    return {name: value for name, value in values.items() if value is not None}


def to_list(value: str | os.PathLike[str] | Iterable[Any] | None) -> list[Any]:
    """Return an option that takes one value or several as a list; None is empty."""
    return [value] if isinstance(value, str | os.PathLike) else list(value or ())


def list_preloaded_modules(settings: Settings) -> list[str]:
    """Return the modules that validating and then writing the outputs of `settings` import."""
    return [*VALIDATION_MODULES, *(REPORT_MODULES if settings.publishing.report else ())]


def _build_request(stored: Settings, options: Options) -> Request:
    changes = {name: value for name, value in options.items() if value is not UNCHANGED}
    plate_maps = [Path(path) for path in to_list(changes.pop("layout", None))]
    readouts = to_list(changes.pop("readout", None))
    if not isinstance(changes.get("readouts", {}), Mapping):
        readouts += to_list(changes.pop("readouts"))
    load_arguments = {
        name: changes.pop(name) for name in SourceKeywords.__optional_keys__ if name in changes
    }
    load_arguments["wait_for_stable_files"] = load_arguments.pop("settle", False)
    if changes.pop("no_suites", False):
        changes["suite"] = ()
    if "none" in to_list(changes.get("notify")):
        changes["notify"] = ()
    assay_specifications = to_list(changes.pop("assay", None))
    settings = merge_options(stored, changes.pop("config", None), changes)
    settings = merge_assay_wells(stored, settings, assay_specifications)
    return Request(settings, plate_maps, readouts, load_arguments)


def _load_sources(
    con: Connection, sources: Sequence[Any], stored: Settings, request: Request
) -> list[str]:
    """Load with only the loading settings changed, as the others are checked against the cells."""
    from hetdb.layout.mapped_wells import find_incomplete_plates
    from hetdb.loading.loader import LoadHooks, load_sources

    settings = stored.model_copy(
        update={"loading": request.settings.loading, "resources": request.settings.resources}
    )
    flat_sources = [
        item for source in sources for item in (source if isinstance(source, list) else [source])
    ]
    hooks = LoadHooks(
        partial(find_incomplete_plates, settings=request.settings, new_maps=request.plate_maps),
        withdraw_stale_results,
        partial(start_preloading, request.preloaded_modules),
    )
    report = load_sources(con, flat_sources, settings, hooks=hooks, **request.load_arguments)
    if settings != stored:
        with open_transaction(con):
            write_settings(con, settings)
    release_memory(con)
    return list(report.errors)


@contextmanager
def _prepend_load_errors(load_errors: list[str]) -> Iterator[None]:
    """Put `load_errors` before the message of an `InputError`, which they may have caused."""
    try:
        yield
    except InputError as error:
        if load_errors:
            raise InputError("\n".join([*load_errors, str(error)])) from None
        raise


def _list_reference_plates(settings: Settings) -> set[str]:
    return {plate for section in settings.list_qc_scopes() for plate in section.reference}
