"""Computes `plate_groups` from the stored results of each plate."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from hetdb.errors import format_list
from hetdb.pipeline.stage import RowsByTable
from hetdb.settings import Settings
from hetdb.stats.plate_groups import PlateFeatures, find_plate_groups
from hetdb.store.definitions import create_live_views
from hetdb.store.statements import Connection, build_arrow_table, fetch_records

MAX_LISTED_PLATES = 20

_FEATURES_SQL = """
    with pooled_bins as (
        select plate, readout, bin, sum(bin_count)::bigint as bin_count
        from (
            select plate, readout, unnest(range(len(counts))) as bin, unnest(counts) as bin_count
            from well_metrics
            inner join readout_controls using (readout)
            inner join packed.histograms using (plate, well, readout)
            where is_usable_control and role = signal_role
        )
        group by all
    )
    from live.main.plate_features left join (
        select plate, readout, list(bin_count order by bin) as signal_counts
        from pooled_bins group by all
    ) using (plate, readout)
    order by readout, batch_order, plate
"""


def compute_plate_groups(con: Connection, settings: Settings, _: Sequence[str]) -> RowsByTable:
    """Return the rows of `plate_groups`."""
    create_live_views(con, ["plate_features"])
    plates = fetch_records(con, _FEATURES_SQL)
    rows = [
        row | {"max_pct_smaller_group": settings.checks.max_pct_smaller_group}
        for _, readout_plates in groupby(plates, itemgetter("readout", "batch_order"))
        for row in _build_readout_rows(list(readout_plates))
    ]
    return {"plate_groups": build_arrow_table(con, "plate_groups", rows)}


def _build_readout_rows(plates: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    compared = [plate for plate in plates if plate["is_comparable"]]
    groups = find_plate_groups(_collect_features(compared))
    numbers = {
        plate["plate"]: int(number) for plate, number in zip(compared, groups.numbers, strict=True)
    }
    first, second = ([name for name in numbers if numbers[name] == number] for number in (1, 2))
    summary = {}
    if second:
        summary = {
            "group_difference": groups.difference,
            "first_group": format_list(first, MAX_LISTED_PLATES),
            "second_group": format_list(second, MAX_LISTED_PLATES),
            "pct_smaller_group": 100 * min(len(first), len(second)) / (len(first) + len(second)),
        }
    has_two_groups = min(len(first), len(second)) >= 2
    for plate in plates:
        number = numbers.get(plate["plate"]) or None
        yield summary | {
            "plate": plate["plate"],
            "readout": plate["readout"],
            "group_number": number,
            "two_groups_applies": has_two_groups and bool(number) and not plate["is_fixed"],
        }


def _collect_features(plates: list[dict[str, Any]]) -> PlateFeatures:
    columns = {
        name: np.array(
            [plate[name] for plate in plates], bool if name.startswith(("is_", "fails_")) else float
        )
        for name in PlateFeatures._fields
        if name != "signal_cdf"
    }
    counts = [plate["signal_counts"] or [1] for plate in plates]
    cdfs = np.ones((len(plates), max(map(len, counts), default=1)))
    for cdf, plate_counts in zip(cdfs, counts, strict=True):
        cdf[: len(plate_counts)] = np.cumsum(plate_counts) / max(sum(plate_counts), 1)
    return PlateFeatures(signal_cdf=cdfs, **columns)
