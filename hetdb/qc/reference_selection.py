"""Selects the signal control and the reference plates of each readout."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from hetdb.errors import InputError, format_list
from hetdb.pipeline.stage import RowsByTable
from hetdb.qc.control_cells import ControlReader
from hetdb.settings import Readout, Settings
from hetdb.stats.limits import compute_plate_limit
from hetdb.stats.reference import Controls, Reference, has_higher_means, select_typical_plates
from hetdb.store.statements import Connection, build_arrow_table, fetch_records

CONTROL_ROLES = ("negative", "positive")
# Below this Z′, chance can decide which of a plate's controls is the higher.
MIN_VOTING_Z_PRIME = -1

# A row of each plate, by plate.
type RowsByPlate = Mapping[str, Mapping[str, Any]]

_CONTROL_ROLES_SQL = "select readout, list(role) from control_kinds group by readout"
_BASIS_SQL = """
    select reference_basis.*, rejected_plates.plate is not null as is_rejected
    from reference_basis left join rejected_plates using (plate, readout)
    order by batch_order, plate
"""


def select_references(con: Connection, settings: Settings, _: Sequence[str]) -> RowsByTable:
    """Return the rows of `readout_controls`, `reference_candidates` and `reference_plates`."""
    basis: dict[str, dict[str, Any]] = defaultdict(dict)
    for row in fetch_records(con, _BASIS_SQL):
        basis[row["readout"]][row["plate"]] = row
    control_roles = dict(con.execute(_CONTROL_ROLES_SQL).fetchall())
    rows: dict[str, list[dict[str, Any]]] = {
        table: [] for table in ("readout_controls", "reference_candidates", "reference_plates")
    }
    reader = ControlReader(con, {name: basis[name] for name in settings.readouts}, filtered=False)
    for name in settings.readouts:
        readout, kinds = settings.resolve_readout(name), control_roles.get(name, [])
        for table, row in _select_readout_references(reader, name, readout, kinds, basis[name]):
            rows[table].append({"readout": name} | row)
    return {table: build_arrow_table(con, table, rows[table]) for table in rows}


def _select_readout_references(
    reader: ControlReader, name: str, readout: Readout, kinds: list[str], basis: RowsByPlate
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the (table, row) pairs of one readout, with a reference for each of its batches.

    All batches share one direction: that of the first with named plates, or else with controls.
    """
    summaries = reader.read_summaries(name) if kinds[1:] else {}
    batches = _split_basis(readout, basis) or [(readout, {})]
    first_readout, first_basis = min(
        batches, key=lambda batch: (not batch[0].reference, summaries.keys().isdisjoint(batch[1]))
    )
    first_summaries = {plate: summaries[plate] for plate in first_basis if plate in summaries}
    signal, background = _assign_control_roles(name, first_readout, kinds, basis, first_summaries)
    roles = {"signal": signal}
    if readout.normalization == "two_point":
        roles["background"] = background
    for batch_readout, batch_basis in batches:
        is_pinned = any(row["is_pinned"] for row in batch_basis.values())
        state = {"is_named": bool(batch_readout.reference), "is_pinned": is_pinned}
        if batch_basis is first_basis:
            yield "readout_controls", state | {"signal_role": signal, "background_role": background}
        candidates = sorted(set(batch_readout.reference)) or _select_sound_plates(
            batch_basis, summaries, readout.min_z_prime, signal, background
        )
        if is_pinned:
            selected = {plate: {"is_left_out": False} for plate in candidates}
        else:
            controls_by_plate = reader.read_controls(name, candidates, roles)
            selected = _select_reference_plates(name, batch_readout, signal, controls_by_plate)
        yield from (("reference_candidates", state | {"plate": plate}) for plate in candidates)
        yield from (("reference_plates", {"plate": plate} | row) for plate, row in selected.items())


def _split_basis(readout: Readout, basis: RowsByPlate) -> list[tuple[Readout, RowsByPlate]]:
    """Return each batch's part of `basis`, with `readout` naming only that batch's plates.

    A named plate that is ruled out is omitted.
    """
    batches: dict[int, dict[str, Any]] = defaultdict(dict)
    for plate, row in basis.items():
        batches[row["batch_order"]][plate] = row
    return [
        (readout.model_copy(update={"reference": named}), plates)
        for plates in batches.values()
        for allowed in [{plate for plate, row in plates.items() if not row["is_ruled_out"]}]
        for named in [tuple(plate for plate in readout.reference if plate in allowed)]
    ]


def _select_best_ranked(
    plates: Iterable[str], rank: Callable[[str], tuple[bool, ...]]
) -> list[str]:
    """Return the `plates` that tie for the lowest `rank`, which lists a plate's faults."""
    ranks = {plate: rank(plate) for plate in plates}
    best_rank = min(ranks.values(), default=None)
    return [plate for plate in ranks if ranks[plate] == best_rank]


def _has_z_prime(summary: Mapping[str, Any], min_z_prime: float) -> bool:
    return summary["z_prime"] is not None and summary["z_prime"] >= min_z_prime


def _select_sound_plates(
    basis: RowsByPlate,
    summaries: RowsByPlate,
    min_z_prime: float,
    signal: str | None,
    background: str | None,
) -> list[str]:
    """Return the plates that are not ruled out and pass Z′ and direction, or else the next best."""

    def rank_plate(plate: str) -> tuple[bool, ...]:
        is_rejected, is_ruled_out = basis[plate]["is_rejected"], basis[plate]["is_ruled_out"]
        if not (signal and background):
            return is_rejected, is_ruled_out
        summary = summaries.get(plate)
        if not (summary and summary[signal] and summary[background]):
            return True, is_rejected, not (summary and summary[signal])
        is_reversed = fmean(summary[signal]) <= fmean(summary[background])
        fails_rule = is_ruled_out or not _has_z_prime(summary, min_z_prime)
        return False, is_rejected, is_reversed, fails_rule

    return _select_best_ranked(basis, rank_plate)


def _assign_control_roles(
    name: str,
    readout: Readout,
    control_roles: list[str],
    basis: RowsByPlate,
    summaries: RowsByPlate,
) -> tuple[str | None, str | None]:
    """Return the roles of the signal (higher) control and of the background control."""
    if len(control_roles) < 2:
        if control_roles and readout.normalization == "two_point":
            raise InputError(f"{name}: two_point normalization needs both kinds of control.")
        return next(iter(control_roles), None), None
    plates = list(summaries)
    if not readout.reference:
        plates = _select_best_ranked(
            plates,
            lambda plate: (
                not all(summaries[plate][role] for role in CONTROL_ROLES),
                basis[plate]["is_rejected"],
                not _has_z_prime(summaries[plate], MIN_VOTING_Z_PRIME),
            ),
        )
    means = {
        role: {plate: summaries[plate][role] for plate in sorted(plates) if summaries[plate][role]}
        for role in CONTROL_ROLES
    }
    missing_roles = [role for role, role_means in means.items() if not role_means]
    if missing_roles and readout.reference:
        raise InputError(
            f"{name}: the reference plates ({format_list(readout.reference)}) have no "
            f"{missing_roles[0]} control well with at least {readout.min_cells} measured cells. "
            "Name other plates with --reference, or lower --min-cells."
        )
    is_negative_higher = "positive" in missing_roles or (
        not missing_roles
        and has_higher_means(means["negative"], means["positive"], pool=bool(readout.reference))
    )
    return ("negative", "positive") if is_negative_higher else ("positive", "negative")


def _select_reference_plates(
    name: str, readout: Readout, signal_role: str | None, controls_by_plate: Mapping[str, Controls]
) -> dict[str, dict[str, Any]]:
    included_row: dict[str, Any] = {"is_left_out": False}
    if signal_role is None:  # With no controls, the reference plates give only the QE range.
        return dict.fromkeys(controls_by_plate, included_row)
    measured = {
        plate: controls
        for plate, controls in controls_by_plate.items()
        if len(controls.signal.values)
    }
    typical_names = select_typical_plates(measured, readout.normalization)
    if not readout.reference:
        return dict.fromkeys(typical_names, included_row)
    if not typical_names:
        cause = f"can be normalized by {readout.normalization}" if measured else "is usable"
        raise InputError(
            f"{name}: no {signal_role} control on the reference plates "
            f"({format_list(controls_by_plate)}) {cause}, and the {signal_role} control is the "
            "signal. Name plates that have it with --reference."
        )
    if len(measured) < 2 or readout.is_cell_count:
        return dict.fromkeys(controls_by_plate, included_row)
    comparison_rows = _compare_named_plates(name, readout, measured, typical_names)
    return dict.fromkeys(controls_by_plate, included_row) | comparison_rows


def _compare_named_plates(
    name: str, readout: Readout, named_plates: Mapping[str, Controls], typical_names: list[str]
) -> dict[str, dict[str, Any]]:
    """Return a row for each of `named_plates`, with its mean QC-KS against `typical_names`.

    Plates above the limit are marked as left out. If half or more are, this raises `InputError`.
    """
    reference = Reference(
        {plate: named_plates[plate] for plate in typical_names}, readout.normalization
    )
    distances = reference.compute_qc_ks(named_plates)
    limit = compute_plate_limit([distances[plate] for plate in typical_names], readout.max_qc_ks)
    means = {
        plate: fmean(well_distances) if len(well_distances) else None
        for plate, well_distances in distances.items()
    }
    outliers = {plate: mean for plate, mean in means.items() if mean is None or mean > limit}
    if len(outliers) >= len(named_plates) / 2:
        descriptions = (
            f"{plate} ({mean:.2f})" if mean else f"{plate} (no scale)"
            for plate, mean in outliers.items()
        )
        raise InputError(
            f"{name}: the reference plates disagree. Against {format_list(typical_names)}, "
            f"QC-KS is above {limit:.2f} on {format_list(descriptions)}. "
            "Name plates that are alike with --reference."
        )
    return {
        plate: {
            "is_left_out": plate in outliers,
            "qc_ks_among_named": mean,
            "limit_among_named": limit,
        }
        for plate, mean in means.items()
    }
