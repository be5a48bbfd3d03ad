"""The jobs of metabolic imaging: load the cells of recordings, or compute lifetime images."""

from collections.abc import Mapping
from dataclasses import fields as dataclass_fields
from pathlib import Path
from typing import Any

import numpy as np

from hetdb.errors import InputError, PartialLoadError, format_list
from hetdb.images.masks import import_image_library, read_mask
from hetdb.images.metabolic import (
    FLUOROPHORES,
    MetabolicField,
    collect_planes,
    parse_recordings,
    read_lifetimes,
)
from hetdb.images.sdt import DecayOptions
from hetdb.jobs.database import Database, DataFrame
from hetdb.jobs.image_measurement import measure_images
from hetdb.jobs.options import Options, apply_request, open_with_options
from hetdb.keywords import DecayKeywords, PathLike
from hetdb.progress import log
from hetdb.readers.image_list import read_image_list
from hetdb.stats.groups import Floats
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection, fetch_column, fetch_scalar, read_column_types

_FILE_COLUMNS = (*FLUOROPHORES, *(f"{name}_response" for name in FLUOROPHORES))
_DECAY_OPTION_NAMES = tuple(field.name for field in dataclass_fields(DecayOptions))

_ENDPOINTS = ("redox_ratio", "nadh_tm", "fad_tm")
_OMI_INDEX_SQL = "omi_index(redox_ratio, nadh_tm, fad_tm, plate, well)"


def load_metabolic_images(database: Database, field_list: Path, options: Options) -> DataFrame:
    """Measure and load the listed fields; return each well's cell count and mean endpoints."""
    options = dict(options)
    decay_options = {
        name: options.pop(name) for name in DecayKeywords.__optional_keys__ if name in options
    }
    fields = read_metabolic_fields(field_list, decay_options)
    with open_with_options(database, options, create=True) as (con, request):
        load_errors = measure_metabolism(con, fields)
        if not (request.settings.readouts or request.readout_specifications):
            readouts = build_endpoint_readouts(con)
            request.settings = request.settings.merge_changes({"readouts": readouts})
        with apply_request(con, request):
            wells = database.fetch_table(con, build_well_summary_query(con))
    if load_errors:
        raise PartialLoadError(load_errors, wells)
    return wells


def read_metabolic_fields(path: Path, options: Mapping[str, Any]) -> list[MetabolicField]:
    """Return the fields listed in `path`. A row's response file overrides that in `options`."""
    fields = []
    for row in read_image_list(path, extra_columns=_FILE_COLUMNS):
        location = f"{path.name}, {row['plate']} {row['well']} field {row['field']},"
        sources = parse_recordings({**options, **row["images"]}, location)
        row["images"] = {}
        fields.append(MetabolicField(**row, sources=sources, options=_build_decay_options(options)))
    return fields


def measure_metabolism(con: Connection, fields: list[MetabolicField]) -> list[str]:
    """Load the fields' cells; return the plates' error messages, or raise if none is loaded."""
    error_messages = measure_images(con, read_settings(con), list(fields))
    if error_messages and not _list_endpoint_columns(con):
        raise InputError("\n".join(error_messages))
    for name in FLUOROPHORES:
        if f"{name}_tm" in _list_endpoint_columns(con):
            fit_methods = fetch_column(
                con, f"select distinct {name}_fitted_by from cells order by 1"
            )
            if len(fit_methods := [f'"{method}"' for method in fit_methods if method]) > 1:
                log.warning(
                    f"{name} lifetimes fitted by {format_list(fit_methods)} cannot be compared"
                )
            query = f"select count(*) from cells where {name}_pct_fitted < 50"
            if dim_cell_count := fetch_scalar(con, query):
                log.warning(
                    f"{name}: cells with under half of their pixels fitted: {dim_cell_count:,}"
                )
    return error_messages


def build_endpoint_readouts(con: Connection) -> dict[str, dict[str, str]]:
    """Return the paper's endpoints as readouts. Only the redox ratio depends on a gain."""
    expressions = {name: name for name in _list_endpoint_columns(con)}
    if len(expressions) == len(_ENDPOINTS):
        expressions["omi_index"] = _OMI_INDEX_SQL
    log.info(f"taking {format_list(expressions)} as the readouts")
    return {
        name: {"expression": expression}
        | ({} if name == "redox_ratio" else {"normalization": "none"})
        for name, expression in expressions.items()
    }


def build_well_summary_query(con: Connection) -> str:
    """Return the query of each measured well's number of cells and mean endpoints."""
    means = ", ".join(f"avg({name}) as {name}" for name in _list_endpoint_columns(con))
    return f"""
        select plate, well, count(distinct field) as n_fields, count(*) as n_cells, {means}
        from cells where photons_file is not null group by plate, well order by plate, well
    """


def compute_lifetime_images(
    options: Options, mask_path: PathLike | None, output_directory: PathLike | None
) -> dict[str, Floats]:
    """Read or fit the field that `options` names; write TIFFs and a PNG to `output_directory`."""
    sources = parse_recordings(options, "the command")
    cell_mask = None if mask_path is None else (Path(mask_path), read_mask(Path(mask_path)))
    planes = collect_planes(read_lifetimes(sources, _build_decay_options(options), cell_mask))
    if cell_mask:
        planes = {name: np.where(cell_mask[1] > 0, plane, np.nan) for name, plane in planes.items()}
    if output_directory:
        from hetdb.display.plots.metabolic import draw_lifetime_images
        from hetdb.display.plots.style import save_figure, use_plot_style

        output_directory = Path(output_directory)
        output_directory.mkdir(parents=True, exist_ok=True)
        stem = next(iter(sources.values())).files[0].stem.removesuffix("_photons")
        for name, plane in planes.items():
            import_image_library("tifffile").imwrite(
                output_directory / f"{stem}_{name}.tif", np.float32(plane)
            )
        with use_plot_style():
            save_figure(
                draw_lifetime_images(planes), output_directory / f"{stem}_lifetimes.png", "png"
            )
        log.info(f"wrote {output_directory / stem}_lifetimes.png and {len(planes)} TIFFs")
    return planes


def _build_decay_options(options: Mapping[str, Any]) -> DecayOptions:
    return DecayOptions(**{name: options[name] for name in _DECAY_OPTION_NAMES if name in options})


def _list_endpoint_columns(con: Connection) -> list[str]:
    columns = read_column_types(con, "cells")
    return [name for name in _ENDPOINTS if name in columns and "photons_file" in columns]
