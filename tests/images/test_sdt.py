from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import sdtfile
from scipy import ndimage

from benchmarks.simulated_decays import (
    CHANNEL_WIDTH,
    compute_expected_decay,
    simulate_instrument_response,
)
from hetdb.errors import InputError
from hetdb.images.sdt import DecayOptions, fit_sdt, read_decays, read_response
from hetdb.images.spcimage import read_spcimage

SDT_PATH = Path("simulated.sdt")
make_estimating_options = partial(DecayOptions, estimate_response=True)
TIMES = np.arange(256) * CHANNEL_WIDTH


@pytest.fixture
def mock_sdt_file(monkeypatch, tmp_path):
    """Mock the content of .sdt files, as sdtfile cannot write several blocks or a sync rate."""
    monkeypatch.chdir(tmp_path)
    SDT_PATH.touch()

    def set_blocks(*blocks, sync_rates=(-1, -1)):
        rates = [("min_sync_rate", "f4"), ("max_sync_rate", "f4")]
        info = np.array([(sync_rates,)], [("StopInfo", rates)])
        header = np.rec.array((0, 0), [("data_offs", "i4"), ("block_length", "i4")])
        block_attributes = {
            "header": header,
            "compressed": False,
            "tcspc_resolution": CHANNEL_WIDTH * 1e-12,
        }
        blocks = [SimpleNamespace(asarray=counts.copy, **block_attributes) for counts in blocks]
        file = SimpleNamespace(blocks=blocks, filesize=0, measure_info=info)
        monkeypatch.setattr(sdtfile, "SdtFile", lambda _: nullcontext(file))

    return set_blocks


def simulate_image(photons=600):
    """Return decays with a τₘ of 925 ps in the left half and 1,450 ps in the right half."""
    rates = np.repeat(
        [compute_expected_decay(a1, 400, 2500, photons) for a1 in (75, 50)], 8, axis=0
    )
    return np.random.default_rng(0).poisson(rates, (16, 16, 256)).astype(np.uint16)


def test_the_fit_recovers_lifetimes_and_unbinned_photon_counts(mock_sdt_file, tmp_path):
    mock_sdt_file(simulate_image())
    np.savetxt(tmp_path / "irf.txt", 1e5 * simulate_instrument_response(1500))
    image = fit_sdt(SDT_PATH, DecayOptions(), tmp_path / "irf.txt")
    tm = image.planes["tm"]
    assert [tm[:, :7].mean(), tm[:, 9:].mean()] == pytest.approx([925, 1450], rel=0.03)
    np.testing.assert_array_equal(image.planes["intensity"], simulate_image().sum(axis=2))
    assert "measured" in image.fitted_by


def test_an_estimated_response_is_reported(mock_sdt_file, caplog):
    mock_sdt_file(simulate_image())
    assert "estimated" in fit_sdt(SDT_PATH, make_estimating_options()).fitted_by
    assert "estimated from the rise" in caplog.text


def test_a_response_is_estimated_only_on_request(mock_sdt_file):
    mock_sdt_file(simulate_image())
    with pytest.raises(InputError, match=r"--nadh-response.*--estimate-response"):
        fit_sdt(SDT_PATH, DecayOptions())


@pytest.mark.parametrize(
    ("sync_rates", "requested_mhz", "message"),
    [
        ((49.9e6, 50.1e6), None, "pixels at 50 MHz"),
        ((49.9e6, 50.1e6), 76, "records a laser of 50 MHz; using 76"),
        ((-1, -1), None, "does not record the laser's rate; assuming 80"),
        ((3e6, 9e7), None, "does not record"),
        ((np.nan, np.nan), 76, "pixels at 76 MHz"),
    ],
)
def test_the_laser_rate_option_overrides_the_recorded_rate(
    mock_sdt_file, caplog, sync_rates, requested_mhz, message
):
    mock_sdt_file(simulate_image(), sync_rates=sync_rates)
    fit_sdt(SDT_PATH, make_estimating_options(laser_mhz=requested_mhz))
    assert message in caplog.text


def test_uninitialized_bytes_in_a_real_file_are_not_read_as_a_laser_rate(data):
    assert read_decays(data / "metabolic/decays-tcells/Tcells-002.sdt").laser_mhz is None


def test_only_pixels_in_cells_with_enough_binned_photons_are_fitted(mock_sdt_file):
    mock_sdt_file(simulate_image())
    cell_mask = np.tri(16, dtype=bool)
    binned = ndimage.convolve(simulate_image().sum(axis=2), np.ones((3, 3)), mode="constant")
    tm = fit_sdt(SDT_PATH, make_estimating_options(min_photons=3600), cell_mask=cell_mask).planes[
        "tm"
    ]
    np.testing.assert_array_equal(np.isfinite(tm), cell_mask & (binned >= 3600))
    assert np.isnan(
        fit_sdt(SDT_PATH, make_estimating_options(min_photons=10**6)).planes["tm"]
    ).all()


def test_a_detector_channel_must_be_chosen_only_if_several_have_photons(mock_sdt_file):
    mock_sdt_file(0 * simulate_image(), simulate_image())
    assert read_decays(SDT_PATH)[0].any()
    mock_sdt_file(np.array([simulate_image(), 2 * simulate_image()]))
    assert read_decays(SDT_PATH, 2)[0].sum() == 2 * simulate_image().sum()
    with pytest.raises(InputError, match="channel 1 and 2"):
        read_decays(SDT_PATH)


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        (simulate_image(), {"laser_mhz": 160}, "--laser-mhz"),
        (0 * simulate_image(), {}, "no photons"),
        (0 * simulate_image() + 3, {}, "does not show a rise"),
        (simulate_image()[0], {}, "not an image"),
        (simulate_image(), {"binning": 2}, "SPCImage's bin 1 is 3"),
    ],
)
def test_invalid_decays_and_options_are_rejected(mock_sdt_file, counts, options, message):
    mock_sdt_file(counts)
    with pytest.raises(InputError, match=message):
        fit_sdt(SDT_PATH, make_estimating_options(**options))


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("missing_bytes", [2, 20_000])
def test_a_truncated_file_is_rejected(tmp_path, compress, missing_bytes):
    path = tmp_path / "image.sdt"
    sdtfile.sdtwrite(path, simulate_image(), 256 * CHANNEL_WIDTH * 1e-12, compress=compress)
    decays = read_decays(path)
    np.testing.assert_array_equal(decays.counts, simulate_image())
    assert decays.channel_width == pytest.approx(CHANNEL_WIDTH)
    path.write_bytes(path.read_bytes()[:-missing_bytes])
    with pytest.raises(InputError, match="cannot be read as an"):
        read_decays(path)


def test_a_damaged_file_is_rejected(tmp_path):
    (tmp_path / "cut.sdt").write_bytes(b"not an sdt file" * 9)
    with pytest.raises(InputError, match="cannot be read as an"):
        read_decays(tmp_path / "cut.sdt")


@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
def test_a_response_with_finer_channels_is_resampled(tmp_path, delimiter):
    fine_response = np.column_stack(
        [np.arange(1024) * CHANNEL_WIDTH / 4000, simulate_instrument_response().repeat(4)]
    )
    np.savetxt(tmp_path / "irf.csv", fine_response, delimiter=delimiter)
    response = read_response(tmp_path / "irf.csv", CHANNEL_WIDTH)
    np.testing.assert_allclose(response[:200] / 4, simulate_instrument_response()[:200], atol=1e-9)


@pytest.mark.parametrize("times", [TIMES, np.arange(256), -TIMES / 1000])
def test_a_response_whose_times_are_not_nanoseconds_is_rejected(tmp_path, times):
    np.savetxt(tmp_path / "irf.txt", np.column_stack([times, simulate_instrument_response()]))
    with pytest.raises(InputError, match="nanoseconds"):
        read_response(tmp_path / "irf.txt", CHANNEL_WIDTH)


def test_t_cell_lifetimes_agree_with_spcimage(data):
    directory = data / "metabolic"
    expected = read_spcimage(directory / "decays-tcells/Tcells-002-Ch2-").planes
    cell_mask = expected["tm"] > 100
    response = directory / "decays-beads/example_data/irf_40xW_02_dec2017_IRF.asc"
    actual = fit_sdt(
        directory / "decays-tcells/Tcells-002.sdt", DecayOptions(), response, None, cell_mask
    )
    np.testing.assert_array_equal(actual.planes["intensity"], expected["intensity"])
    pair = actual.planes["tm"][cell_mask], expected["tm"][cell_mask]
    assert np.corrcoef(*pair)[0, 1] > 0.85
    assert np.median(pair[0] / pair[1]) == pytest.approx(1, abs=0.1)
