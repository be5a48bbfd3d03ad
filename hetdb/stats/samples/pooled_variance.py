"""Z′ for plates with few control wells, with the variance between wells borrowed from other plates.

The SD of two to four wells is often half the true SD by chance, which lets a noisy assay pass.
"""

import numpy as np

from hetdb.stats.group_statistics import compute_group_means
from hetdb.stats.groups import BoolArray, Floats, Integers
from hetdb.stats.samples.wells import MIN_CONTROL_WELLS, Plates, Wells, count_wells

MAX_COMPARISON_PLATES, MAX_EARLIER_PLATES = 24, 12
# The other plates count as at most this many degrees of freedom beside the plate's own.
MAX_BORROWED_DOF = 20
# A plate is not pooled if its variance is this many SDs above the median, as a normalized χ².
OUTLIER_Z = 4.0
MAX_CHANCE_Z = 3.0


def compute_pooled_z_primes(wells: Wells, plates: Plates) -> tuple[Floats, Integers]:
    """Return each plate's Z′ with pooled SDs, and the pairs of a plate and an earlier donor.

    The donors are the comparison plates and the plates just before it, so a later plate changes
    nothing once the reference is fixed. Z′ is NaN if both controls have `MIN_CONTROL_WELLS` wells,
    or if there is no donor.
    """
    plate_count = len(plates.readout)
    means, variances, dofs = np.stack(
        [
            _summarize_control(wells, mask & ~np.isnan(wells.mean), plate_count)
            for mask in (wells.is_negative, wells.is_positive)
        ],
        axis=1,
    )
    is_donor = ~plates.is_duplicate & ~np.isnan(variances).all(axis=0)
    needs_donors = ~np.isnan(variances).any(axis=0) & (dofs.min(axis=0) < MIN_CONTROL_WELLS - 1)
    z_primes, dependencies = np.full(plate_count, np.nan), []
    for readout in np.unique(plates.readout[needs_donors]):
        members = np.arange(*np.searchsorted(plates.readout, [readout, readout + 1]))
        donors = members[is_donor[members]]
        comparison = set(donors[plates.is_comparison[donors]][:MAX_COMPARISON_PLATES].tolist())
        for plate in members[needs_donors[members]].tolist():
            earlier = set(donors[: np.searchsorted(donors, plate)][-MAX_EARLIER_PLATES:].tolist())
            if pool := sorted((comparison | earlier) - {plate}):
                sds = (
                    _pool_sd(variance[[plate, *pool]], dof[[plate, *pool]])
                    for variance, dof in zip(variances, dofs, strict=True)
                )
                z_primes[plate] = 1 - 3 * sum(sds) / abs(means[0, plate] - means[1, plate])
                dependencies += [(plate, donor) for donor in earlier - comparison]
    return z_primes, np.array(dependencies, np.int64).reshape(-1, 2)


def estimate_assay_z_prime(z_primes: Floats, well_counts: Integers, is_passing: BoolArray) -> float:
    """Return the mean Z′ of the passing plates and of those that differ from them only by chance.

    1 − Z′ is proportional to an SD of `well_counts` wells, whose logarithm has a standard error of
    1 / √(2 (wells − 1)). A plate over `MAX_CHANCE_Z` such errors worse has a fault of its own.
    """
    max_ratios = np.exp(MAX_CHANCE_Z / np.sqrt(2 * (well_counts - 1)))
    is_similar = 1 - z_primes <= max_ratios * np.mean(1 - z_primes[is_passing])
    return float(np.mean(z_primes[is_passing | is_similar]))


def _summarize_control(wells: Wells, mask: BoolArray, plate_count: int) -> Floats:
    """Return the mean, variance and degrees of freedom of the well means in `mask`, by plate."""
    values, plate = wells.mean[mask], wells.plate[mask]
    means = compute_group_means(values, plate, plate_count)
    dofs = count_wells(wells, mask, plate_count) - 1
    sum_squares = np.bincount(plate, (values - means[plate]) ** 2, plate_count)
    return np.stack([means, sum_squares / np.where(dofs > 0, dofs, np.nan), dofs])


def _pool_sd(variances: Floats, dofs: Floats) -> float:
    """Return the SD of the first plate, moderated by the others' variances except outliers."""
    variances, dofs = variances[dofs > 0], dofs[dofs > 0]
    # Wilson and Hilferty: the cube root of χ²/dof is normal, with variance v and mean 1 − v.
    v = 2 / (9 * dofs)
    median_variance = np.sort(variances / (1 - v) ** 3)[len(dofs) // 2]
    is_outlier = variances > median_variance * (1 - v + OUTLIER_Z * np.sqrt(v)) ** 3
    weights = np.where(is_outlier, 0, dofs)
    weights *= MAX_BORROWED_DOF / max(weights[1:].sum(), MAX_BORROWED_DOF)
    weights[0] = dofs[0]
    return float(np.sqrt(weights @ variances / weights.sum()))
