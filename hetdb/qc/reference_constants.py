"""Computes the normalization constants, distributions and value ranges of the reference plates.

Each batch has its own distributions. The constants and ranges are those of the first batch that
has a reference, so that all batches are on one scale.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from hetdb.pipeline.batches import build_batch_condition, map_batches, split_plates_into_batches
from hetdb.pipeline.stage import RowsByTable
from hetdb.pipeline.tasks import fetch_arrow_table
from hetdb.qc.control_cells import ControlReader, build_readout_condition
from hetdb.settings import Readout, Settings
from hetdb.stats.groups import Floats, Groups
from hetdb.stats.normalization import is_logarithmic_expression
from hetdb.stats.ranges import ValueRanges, ValueTails
from hetdb.stats.reference import Controls, Reference
from hetdb.store.statements import Connection, build_arrow_table, fetch_records
from hetdb.udfs.adapter import to_groups, to_list_array

type Row = dict[str, Any]
# The scale and shift of reference plates, by readout and plate.
type Transforms = Mapping[str, Mapping[str, tuple[float, float]]]

_REFERENCE_PLATES_SQL = """
    select readout, batch, list(plate order by plate)
    from reference_plates inner join plate_readouts using (plate, readout)
    where not is_left_out group by readout, batch, batch_order order by batch_order
"""
_CELL_COUNTS_SQL = """
    select readout, sum(n_cells) from wells
    inner join well_roles using (plate, well) semi join reference_plates using (plate, readout)
    group by readout
"""
_PLATE_VALUES_SQL = """
    select readout, plate, list(value) as cells from readout_values
    where value is not null and {readout_condition} and {plate_condition}
    group by readout, plate
"""


def build_references(con: Connection, settings: Settings, _: Sequence[str]) -> RowsByTable:
    """Return the rows of `reference_constants`, `reference_distributions` and `reference_cells`."""
    batches: dict[str, dict[str | None, list[str]]] = defaultdict(dict)
    for name, batch, plates in con.execute(_REFERENCE_PLATES_SQL).fetchall():
        batches[name][batch] = plates
    control_rows = {row["readout"]: row for row in fetch_records(con, "from readout_controls")}
    plates_by_readout = {name: set().union(*batches[name].values()) for name in control_rows}
    reader = ControlReader(con, plates_by_readout, filtered=True)
    constants, transforms = {}, {}
    distributions: list[tuple[Row, Floats]] = []
    for name, row in control_rows.items():
        readout = settings.resolve_readout(name)
        roles = {"signal": row["signal_role"], "background": row["background_role"]}
        controls = reader.read_controls(name, plates_by_readout[name], roles)
        controls_by_batch = {
            batch: {plate: controls[plate] for plate in plates}
            for batch, plates in batches[name].items()
        }
        reference = Reference(
            next(iter(controls_by_batch.values()), {}),
            _choose_method(readout) if roles["signal"] else "none",
            is_logarithmic=is_logarithmic_expression(readout.expression),
        )
        constants[name] = _build_constants_row(name, readout, reference)
        if readout.qe_range == "auto":
            transforms[name] = {
                plate: reference.compute_transform(controls[plate]) for plate in reference.plates
            }
        for control, role in () if readout.is_cell_count else roles.items():
            key = {"readout": name, "role": role}
            distributions += _build_distributions(key, reference, control, controls_by_batch)
    for name, ranges in _compute_value_ranges(con, transforms):
        constants[name] |= ranges._asdict()
    keys = build_arrow_table(con, "reference_distributions", (key for key, _ in distributions))
    rows = {
        "reference_constants": build_arrow_table(con, "reference_constants", constants.values()),
        "reference_distributions": keys,
    }
    if distributions:
        cells = to_list_array(Groups.from_lists([values for _, values in distributions]))
        rows["reference_cells"] = (
            con.from_arrow(keys.append_column("cells", cells))
            .project("readout, role, batch, unnest(cells) as value")
            .to_arrow_table()
        )
    return rows


def _choose_method(readout: Readout) -> str:
    """Return the normalization setting. Cell counts scale with the seeding, even if they tie."""
    is_automatic_count = readout.is_cell_count and readout.normalization == "auto"
    return "ratio" if is_automatic_count else readout.normalization


def _build_constants_row(name: str, readout: Readout, reference: Reference) -> Row:
    row = asdict(reference.normalization)
    if readout.qe_range != "auto":
        row |= ValueRanges(*readout.qe_range, *readout.qe_range)._asdict()
    method = row.pop("method")
    is_unscalable = readout.normalization == "auto" and method == "none"
    return {"readout": name, "normalization": method, "is_unscalable": is_unscalable} | row


def _build_distributions(
    key: Row,
    reference: Reference,
    control: str,
    controls_by_batch: Mapping[str | None, Mapping[str, Controls]],
) -> list[tuple[Row, Floats]]:
    """Return each batch's row of `reference_distributions` for `control`, with its cells."""
    distributions: list[tuple[Row, Floats]] = []
    for batch, plates in controls_by_batch.items():
        if not len(values := reference.build_distribution(control, plates)):
            continue
        content_hash = hashlib.sha256(values.data).hexdigest()
        row = key | {"batch": batch, "content_hash": content_hash, "n_cells": len(values)}
        for earlier_row, earlier_values in distributions[-1:]:
            from hetdb.stats.ks import compute_ks_distances

            (distance,) = compute_ks_distances(Groups.from_lists([values]), earlier_values)
            row |= {"earlier_batch": earlier_row["batch"], "ks_to_earlier": distance}
        distributions.append((row, values))
    return distributions


def _compute_value_ranges(
    con: Connection, transforms: Transforms
) -> Iterator[tuple[str, ValueRanges]]:
    """Yield each readout's ranges, from all cells of those of its plates whose scale is finite.

    All readouts are read together: planning a query takes time for every readout of the screen.
    """
    cell_counts = dict(con.execute(_CELL_COUNTS_SQL).fetchall())
    tails = {name: ValueTails(cell_counts.get(name, 0)) for name in transforms}
    for name, plate, values in _read_plate_values(con, transforms):
        scale, shift = transforms[name].get(plate, (math.nan, math.nan))
        if math.isfinite(scale):
            tails[name].add_values(values * scale + shift)
    return ((name, tail.compute_ranges()) for name, tail in tails.items())


def _read_plate_values(
    con: Connection, transforms: Transforms
) -> Iterator[tuple[str, str, Floats]]:
    """Yield (readout, plate, raw values) for at least the pairs in `transforms`."""

    def fetch_batch(cursor: Connection, batch: list[str]) -> pa.Table:
        query = _PLATE_VALUES_SQL.format(
            readout_condition=build_readout_condition(transforms),
            plate_condition=build_batch_condition(batch),
        )
        return fetch_arrow_table(cursor, query)

    plate_batches = split_plates_into_batches(con, set().union(*transforms.values()))
    for _, rows in map_batches(con, plate_batches, fetch_batch):
        values, offsets = to_groups(rows["cells"])
        keys = rows["readout"].to_pylist(), rows["plate"].to_pylist()
        yield from zip(*keys, np.split(values, offsets[1:-1]), strict=False)
