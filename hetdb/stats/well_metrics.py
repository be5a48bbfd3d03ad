"""A well's summaries and heterogeneity indices, computed from one sort of its raw values."""

from collections.abc import Mapping

from hetdb.stats import indices
from hetdb.stats.groups import Floats, Groups, Integers
from hetdb.stats.jit import compile_kernel


def compute_well_metrics(
    wells: Groups, constants: Mapping[str, Floats]
) -> tuple[dict[str, Floats], Groups]:
    """Return sorted raw wells' summaries and indices, and the wells normalized in place.

    `constants` has each well's scale, shift, qe_low, qe_high and qe_bins.
    """
    # Scale-invariant indices are computed first, while ties at an outlier fence are still exact.
    fields = indices.summarize_wells(wells)
    _normalize_in_place(*wells, constants["scale"].copy(), constants["shift"].copy())
    wells = wells.trim_nonfinite()
    qe_arguments = constants["qe_low"], constants["qe_high"], constants["qe_bins"]
    return fields | {"qe": indices.compute_quadratic_entropy(wells, *qe_arguments)}, wells


@compile_kernel
def _normalize_in_place(values: Floats, offsets: Integers, scales: Floats, shifts: Floats) -> None:
    for row in range(len(scales)):
        cells, scale, shift = values[offsets[row] : offsets[row + 1]], scales[row], shifts[row]
        for i in range(len(cells)):
            cells[i] = cells[i] * scale + shift
