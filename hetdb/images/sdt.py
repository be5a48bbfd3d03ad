"""Reads raw decays from Becker & Hickl .sdt files, and fits them pixel by pixel."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hetdb.errors import InputError
from hetdb.images.masks import check_same_size, import_image_library
from hetdb.images.spcimage import LifetimeImage, read_numeric_matrix
from hetdb.progress import log
from hetdb.stats.decays import (
    Instrument,
    Lifetimes,
    calibrate_instrument,
    find_channel_window,
    fit_decays,
    sum_fluorescence_decays,
)
from hetdb.stats.groups import Floats

MIN_TIME_CHANNELS = 32
DEFAULT_LASER_MHZ = 80.0
_PIXELS_PER_BATCH = 8192


@dataclass(frozen=True)
class DecayOptions:
    """Options of the decay fit. `binning` is the side of the square summed for each pixel."""

    laser_mhz: float | None = None
    binning: int = 3
    min_photons: int = 300
    exponentials: int = 2
    estimate_response: bool = False

    def __post_init__(self) -> None:
        is_valid_rate = self.laser_mhz is None or 0 < self.laser_mhz < np.inf
        if not (is_valid_rate and self.min_photons >= 1):
            raise InputError("--laser-mhz and --min-photons must be above 0.")
        if self.exponentials not in (1, 2):
            raise InputError(f"--exponentials must be 1 or 2, not {self.exponentials}.")
        if self.binning not in range(1, 22, 2):
            raise InputError(
                f"--binning is {self.binning}, but it is the side of a square around each pixel: "
                "1, 3, 5, ... 21. SPCImage's bin 1 is 3 here, and its bin 2 is 5."
            )


class Decays(NamedTuple):
    """Photon counts (last axis: time), the time channel width in ps, and any laser rate."""

    counts: NDArray[Any]
    channel_width: float
    laser_mhz: float | None


def read_decays(path: Path, channel: int | None = None) -> Decays:
    """Read the 1-based detector `channel`; by default, the only channel that has photons."""
    sdtfile = import_image_library("sdtfile")
    try:
        with path.open("rb") as stream, sdtfile.SdtFile(stream) as file:
            blocks = [
                (_read_block(block, file.filesize), block.tcspc_resolution) for block in file.blocks
            ]
            laser_mhz = _read_laser_rate(file.measure_info[0])
    except MemoryError:
        raise
    except Exception as error:  # sdtfile raises arbitrary exception types on a damaged file.
        raise InputError(
            f"{path} cannot be read as an .sdt file ({error}). Check its name, or copy it again."
        ) from error
    detectors = [
        (counts, resolution)
        for block, resolution in blocks
        for counts in (block if block.ndim == 4 else [block])
    ]
    active_channels = [number for number, (counts, _) in enumerate(detectors, 1) if counts.any()]
    if not active_channels:
        raise InputError(f"{path} contains no photons. Check that it is the right file.")
    if channel not in active_channels and (channel is not None or len(active_channels) > 1):
        raise InputError(
            f"{path} has photons in detector channel {' and '.join(map(str, active_channels))}. "
            "Choose one with --nadh-channel or --fad-channel."
        )
    counts, resolution = detectors[(channel or active_channels[0]) - 1]
    channel_count = counts.shape[-1] if resolution else 0
    if channel_count < MIN_TIME_CHANNELS:
        raise InputError(f"{path} has {channel_count} time channels, which is not a decay to fit.")
    return Decays(counts, resolution * 1e12, laser_mhz)


def _read_block(block: Any, file_size: int) -> NDArray[Any]:
    """Return a data block's counts, or raise EOFError if the file ends inside the block.

    sdtfile pads a truncated uncompressed block with zeros; a compressed one fails to decompress.
    """
    header = block.header
    high_byte = int(header.data_offs_ext) if "data_offs_ext" in header.dtype.names else 0
    end_offset = (high_byte << 32) + int(header.data_offs) + int(header.block_length)
    if not block.compressed and end_offset > file_size:
        raise EOFError(f"it is truncated: {file_size:,} of at least {end_offset:,} bytes")
    return block.asarray()


def _read_laser_rate(measurement: Any) -> float | None:
    """Return the laser rate in MHz that the card measured, or None if it is not recorded.

    Many files have -1 or uninitialized bytes here, so the minimum and maximum rate must agree.
    """
    if "StopInfo" not in measurement.dtype.names:
        return None
    stop_info = measurement["StopInfo"]
    min_rate = float(stop_info["min_sync_rate"]) / 1e6
    max_rate = float(stop_info["max_sync_rate"]) / 1e6
    is_plausible = 0.1 <= min_rate <= max_rate <= min(1.05 * min_rate, 250)
    return (min_rate + max_rate) / 2 if is_plausible else None


def read_response(path: Path, channel_width: float, channel: int | None = None) -> Floats:
    """Read an instrument response, and resample it to `channel_width` ps.

    `path` is an .sdt file, a column of counts at that channel width, or columns of ns and counts.
    """
    if path.suffix.lower() == ".sdt":
        counts, response_width, _ = read_decays(path, channel)
        counts = counts.reshape(-1, counts.shape[-1]).sum(axis=0, dtype=np.float64)
        times = np.arange(len(counts)) * response_width
    else:
        columns = read_numeric_matrix(path, ",;").T
        counts = columns[-1]
        times = columns[0] * 1000 if len(columns) > 1 else np.arange(len(counts)) * channel_width
        steps = np.diff(times)
        is_curve = len(counts) >= 8 and np.isfinite(columns).all() and np.ptp(counts) > 0
        if len(columns) > 2 or not is_curve or not 0 < steps.min() <= steps.max() < 500:
            raise InputError(
                f"{path} is not an instrument response. Give a column of counts, or two "
                "columns: the time in nanoseconds, and the counts."
            )
    if np.isclose(times[-1] - times[0], (len(times) - 1) * channel_width, rtol=1e-3):
        return counts
    from scipy.interpolate import PchipInterpolator

    # Interpolating the cumulative sum conserves the photon count when channels are split or merged.
    edges = np.append(times, 2 * times[-1] - times[-2])
    cumulative_counts = PchipInterpolator(edges, np.append(0, counts.cumsum()))
    return np.diff(cumulative_counts(np.arange(edges[0], edges[-1], channel_width)))


def fit_sdt(
    path: Path,
    options: DecayOptions,
    response: Path | None = None,
    channel: int | None = None,
    cell_mask: NDArray[np.bool_] | None = None,
) -> LifetimeImage:
    """Fit each pixel that has `options.min_photons` after binning, and is in `cell_mask` if given.

    `response` is the file of the instrument response, and `channel` the 1-based detector channel.
    """
    counts, channel_width, recorded_mhz = read_decays(path, channel)
    if counts.ndim != 3:
        raise InputError(f"{path} contains single decays, not an image. Give a FLIM image.")
    if response is None and not options.estimate_response:
        raise InputError(
            f"{path} has no instrument response. Give the one measured on your microscope with "
            "--nadh-response or --fad-response. Without one, --estimate-response gives lifetimes "
            "that rank cells well, but can be twice too long."
        )
    intensity = counts.sum(axis=2, dtype=np.float64)
    rows, columns = np.indices(intensity.shape).reshape(2, -1)
    photons = _sum_pixel_bins(intensity[..., None], rows, columns, options.binning)[:, 0]
    is_selected = photons >= options.min_photons
    if cell_mask is not None:
        check_same_size({path: intensity, "the cell mask": cell_mask})
        is_selected &= cell_mask.ravel()
    rows, columns = rows[is_selected], columns[is_selected]
    measured_response = (
        None if response is None else read_response(response, channel_width, channel)
    )

    planes = {name: np.full(intensity.shape, np.nan) for name in Lifetimes._fields}
    response_kind = "an estimated" if response is None else "a measured"
    if len(rows):
        laser_mhz = _resolve_laser_rate(path, options.laser_mhz, recorded_mhz)
        instrument = _calibrate_instrument(
            path, counts[rows, columns], channel_width, laser_mhz, measured_response
        )
    else:
        log.warning(
            f"{path.name}: no pixel to fit has {options.min_photons} photons after binning."
        )
    for start in range(0, len(rows), _PIXELS_PER_BATCH):
        batch = slice(start, start + _PIXELS_PER_BATCH)
        pixel_indexes = rows[batch], columns[batch]
        decays = _sum_pixel_bins(counts, *pixel_indexes, options.binning)
        fits = fit_decays(decays, instrument, options.exponentials)
        for plane, values in zip(planes.values(), fits, strict=True):
            plane[pixel_indexes] = values
    return LifetimeImage(
        {"intensity": intensity, **planes}, f"hetdb, with {response_kind} response"
    )


def _resolve_laser_rate(
    path: Path, requested_mhz: float | None, recorded_mhz: float | None
) -> float:
    if requested_mhz and recorded_mhz and not np.isclose(requested_mhz, recorded_mhz, rtol=0.05):
        log.warning(
            f"{path.name} records a laser of {recorded_mhz:.3g} MHz; "
            f"using {requested_mhz:g} MHz from --laser-mhz."
        )
    if not (requested_mhz or recorded_mhz):
        log.warning(
            f"{path.name} does not record the laser's rate; assuming {DEFAULT_LASER_MHZ:g} MHz. "
            "Give yours with --laser-mhz."
        )
    return requested_mhz or recorded_mhz or DEFAULT_LASER_MHZ


def _calibrate_instrument(
    path: Path,
    decays: NDArray[Any],
    channel_width: float,
    laser_mhz: float,
    measured_response: Floats | None,
) -> Instrument:
    total, period = sum_fluorescence_decays(decays, channel_width), 1e6 / laser_mhz
    start, stop = find_channel_window(total)
    if (stop - start - 1) * channel_width > period:
        raise InputError(
            f"{path} records for {(stop - start) * channel_width / 1000:.1f} ns, but a laser of "
            f"{laser_mhz:g} MHz fires every {period / 1000:.1f} ns. Give its rate with --laser-mhz."
        )
    peak = int(total.argmax())
    if stop - peak < MIN_TIME_CHANNELS / 2 or total[start : peak + 1].min() > total[peak] / 2:
        raise InputError(
            f"{path} does not show a rise and then a decay, so it cannot be fitted. "
            "Check the recording's delay, and that the laser was on."
        )
    instrument = calibrate_instrument(total, channel_width, period, measured_response)
    response_description = (
        f"no response was given, so a Gaussian {instrument.fwhm:.0f} ps wide is estimated from "
        "the rise; these lifetimes can be twice too long, so compare them only with "
        "others estimated in the same way"
        if measured_response is None
        else f"the measured response is shifted by {instrument.shift:+.0f} ps"
    )
    log_message = log.warning if measured_response is None else log.info
    log_message(
        f"{path.name}: {len(decays):,} pixels at {laser_mhz:g} MHz; {response_description}."
    )
    return instrument


def _sum_pixel_bins(
    counts: NDArray[Any], rows: NDArray[Any], columns: NDArray[Any], bin_size: int
) -> NDArray[np.float32]:
    """Sum `counts` over a `bin_size` square around each pixel, clipped to the image."""
    sums = np.zeros((len(rows), counts.shape[2]), np.float32)
    height, width = counts.shape[:2]
    for row_offset, column_offset in np.ndindex(bin_size, bin_size):
        y, x = rows + row_offset - bin_size // 2, columns + column_offset - bin_size // 2
        neighbours = counts[y % height, x % width]
        neighbours[(y < 0) | (y >= height) | (x < 0) | (x >= width)] = 0
        sums += neighbours
    return sums
