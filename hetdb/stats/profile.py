"""Plate QC for one feature of a profile, computed with the same kernels as a readout's QC."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hetdb.stats.groups import BoolArray, Floats, Groups
from hetdb.stats.ks import compute_ks_distances
from hetdb.stats.positive_controls import compute_well_means
from hetdb.stats.ranges import ValueRanges, compute_value_ranges
from hetdb.stats.reference import Controls, Normalization, Reference, has_higher_means
from hetdb.stats.well_metrics import compute_well_metrics

CONTROL_ROLES = ("negative", "positive")


class FeatureWells(NamedTuple):
    """One feature on one plate: each well's sorted finite values, its role, and if it is usable."""

    cells: Groups
    roles: NDArray[np.str_]
    is_usable: BoolArray

    def select_by_role(self, role: str | None) -> Groups:
        return self.cells.select_groups(self.is_usable & (self.roles == role))

    def select_controls(self, signal: str | None, background: str | None) -> Controls:
        return Controls(self.select_by_role(signal), self.select_by_role(background))


@dataclass(frozen=True)
class FeatureReference:
    """A feature's control roles, normalization and ranges, derived from the reference plates."""

    signal_role: str | None
    background_role: str | None
    normalization: Normalization
    distribution: Floats
    ranges: ValueRanges


def build_feature_reference(plates: Mapping[str, FeatureWells], method: str) -> FeatureReference:
    """Return a feature's direction, normalization, reference distribution and QE range."""
    means = {
        role: {
            name: compute_well_means(plate_controls)
            for name, wells in plates.items()
            if len((plate_controls := wells.select_by_role(role)).values)
        }
        for role in CONTROL_ROLES
    }
    present_roles: list[str | None] = [role for role in CONTROL_ROLES if means[role]]
    if len(present_roles) == 2 and not has_higher_means(*means.values(), pool=True):
        present_roles.reverse()
    signal, background = [*present_roles, None, None][:2]
    controls = {name: wells.select_controls(signal, background) for name, wells in plates.items()}
    reference = Reference(controls, method if signal else "none")
    transforms = [
        (plates[name].cells.values, *reference.compute_transform(plate_controls))
        for name, plate_controls in controls.items()
    ]
    scaled = (values * scale + shift for values, scale, shift in transforms if np.isfinite(scale))
    value_ranges = compute_value_ranges(scaled, sum(len(values) for values, *_ in transforms))
    return FeatureReference(
        signal, background, reference.normalization, reference.build_distribution(), value_ranges
    )


def compute_feature_qc(
    wells: FeatureWells, reference: FeatureReference, bins: int
) -> dict[str, Any]:
    """Return a plate's median indices, and its control wells' means and QC-KS."""
    controls = wells.select_controls(reference.signal_role, reference.background_role)
    scale, shift = reference.normalization.compute_transform(controls)
    constants = {
        "scale": scale,
        "shift": shift,
        "qe_bins": float(bins),
    } | reference.ranges._asdict()
    well_count = len(wells.roles)
    fields, scaled = compute_well_metrics(
        wells.cells, {key: np.full(well_count, x) for key, x in constants.items()}
    )
    is_signal = wells.is_usable & (wells.roles == reference.signal_role)
    is_background = wells.is_usable & (wells.roles == reference.background_role)
    pooled = Groups.from_lists([np.sort(controls.signal.values)])
    medians = {
        name: np.median(finite_values) if len(finite_values) else np.nan
        for name in ("qe", "nnrm", "pct_outliers")
        for finite_values in [fields[name][wells.is_usable & np.isfinite(fields[name])]]
    }
    return medians | {
        "n_wells": int(wells.is_usable.sum()),
        "scale": scale,
        "control_ks": compute_ks_distances(pooled, np.sort(controls.background.values))[0],
        "signal": fields["mean"][is_signal],
        "background": fields["mean"][is_background],
        "signal_qc_ks": compute_ks_distances(
            scaled.select_groups(is_signal), reference.distribution
        ),
    }
