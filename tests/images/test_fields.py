import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from skimage import draw, measure

from benchmarks.measuring import measure_with_scikit_image, simulate_labelled_field
from hetdb.errors import InputError
from hetdb.images.fields import Field, measure_cells, measure_field
from hetdb.images.masks import read_image


def measure_single_cell(pixels, size=200):
    labels = np.zeros((size, size), np.int32)
    labels[pixels] = 1
    return measure_cells(labels, {}).to_pylist()[0]


def build_schwann_field(data, well, site):
    directory = data / "images" / "schwann-cells"
    masks, images = directory / "Plate_2_masks", directory / "Plate_2_images"
    channels = {"DAPI": 1, "GFP": 2, "RFP": 3}
    return Field(
        "Plate_2",
        well,
        str(site),
        masks / f"{well}_01_3_{site}_RFP_001_MaskCells.tiff",
        {name: images / f"{well}_01_{n}_{site}_{name}_001.tif" for name, n in channels.items()},
        masks / f"{well}_01_1_{site}_DAPI_001_MaskNuclei.tiff",
    )


def test_a_disc_has_its_analytic_measures():
    cell = measure_single_cell(draw.disk((100, 90), 50))
    assert (cell["x"], cell["y"], cell["touches_edge"]) == (90, 100, 0)
    assert cell["area"] == pytest.approx(np.pi * 50**2, rel=0.01)
    assert cell["asymmetry"] == pytest.approx(0, abs=1e-12)
    assert cell["density"] == pytest.approx(np.sqrt(np.pi) * 50 / (1 + 50 / 2**0.5), rel=1e-3)
    assert cell["inner_area"] == pytest.approx(np.pi * 45**2, rel=0.015)
    assert (cell["elliptic_fit"], cell["sphericity"]) == pytest.approx((1, 0), abs=0.01)
    assert (cell["border_to_background"], cell["neighbors"]) == (1, 0)


@pytest.mark.parametrize("rotation", [0, 0.5, 2])
def test_an_ellipse_has_the_same_asymmetry_in_any_direction(rotation):
    cell = measure_single_cell(draw.ellipse(100, 100, 30, 90, rotation=rotation))
    assert cell["asymmetry"] == pytest.approx((90**2 - 30**2) / (90**2 + 30**2), abs=0.005)
    assert (cell["elliptic_fit"], cell["sphericity"]) == pytest.approx((1, 0), abs=0.02)


def test_a_square_has_its_analytic_elliptic_fit_and_sphericity():
    cell = measure_single_cell(np.s_[20:320, 20:320], size=340)
    radius = 1 / np.sqrt(np.pi)
    outside = 4 * (radius**2 * np.arccos(0.5 / radius) - 0.5 * np.sqrt(radius**2 - 0.25))
    assert cell["elliptic_fit"] == pytest.approx(1 - 2 * outside, abs=0.005)
    assert cell["sphericity"] == pytest.approx((0.5**0.5 - 0.5) / radius, abs=0.01)


def test_adjacent_squares_share_borders_and_edge_cells_are_flagged():
    labels = np.zeros((70, 80), np.int32)
    labels[5:25, 5:25], labels[5:25, 25:45], labels[5:25, 45:65] = 10, 20, 30
    labels[25:45, 65:80] = 40  # Touches cell 30 only at a corner.
    cells = measure_cells(labels, {}).to_pydict()
    assert cells["label"] == [10, 20, 30, 40]
    assert cells["neighbors"] == [1, 2, 1, 0]
    assert cells["border_to_background"] == [0.75, 0.5, 0.75, 1]
    assert cells["inner_area"] == [100, 100, 100, 50]
    assert cells["inner_to_border"][0] == 100 / 300
    assert cells["touches_edge"] == [0, 0, 0, 1]


def test_every_measure_agrees_with_scikit_image():
    field = simulate_labelled_field(300, 30)
    expected = pd.DataFrame(measure_with_scikit_image(*field)).astype(float)
    cells = measure_cells(*field).to_pandas()
    pd.testing.assert_frame_equal(cells[expected.columns], expected, rtol=1e-9, atol=1e-9)
    assert np.allclose(cells.focus_sd, expected.focus_sd_tubulin + expected.focus_sd_integrin)
    assert np.allclose(cells.signal_to_background, cells.staining / expected.background_tubulin)


@given(
    arrays(np.int32, st.tuples(st.integers(1, 14), st.integers(1, 14)), elements=st.integers(0, 3))
)
def test_any_small_mask_gives_correct_areas_and_only_finite_values(labels):
    image = np.arange(labels.size, dtype=float).reshape(labels.shape)
    table = measure_cells(labels, {"a": image}, labels % 2)
    regions = measure.regionprops(labels, image)
    assert table["area"].to_pylist() == [region.area for region in regions]
    assert table["mean_a"].to_pylist() == pytest.approx([r.intensity_mean for r in regions])
    assert all(np.isfinite(column.drop_null()).all() for column in table.columns)


@pytest.mark.parametrize(("well", "site"), [("B7", 3), ("D7", 1), ("H12", 1)])
def test_blurring_real_images_lowers_the_focus_of_every_cell(data, well, site):
    field = build_schwann_field(data, well, site)
    cells, nuclei = field.read_masks()
    images = {name: read_image(path).astype(float) for name, path in field.images.items()}
    tables = [
        measure_cells(cells, {n: ndimage.gaussian_filter(i, sigma) for n, i in images.items()})
        for sigma in (0, 1, 3)
    ]
    # Without the nuclei, the binary mask has only a few merged components.
    assert len(tables[0]) == np.unique(nuclei[(cells > 0) & (nuclei > 0)]).size > 15
    for name in ("focus_mean", "focus_sd"):
        assert (np.diff([table[name].to_numpy() for table in tables], axis=0) < 0).all()


def test_a_real_intensity_image_is_rejected_as_a_mask(data):
    field = build_schwann_field(data, "B7", 3)
    for image_path in field.images.values():
        with pytest.raises(InputError, match="looks like a picture"):
            measure_field(replace(field, cell_mask=image_path))


def test_a_field_is_picklable_and_a_size_mismatch_names_both_files(tmp_path):
    tifffile.imwrite(tmp_path / "mask.tif", np.diag(np.arange(1, 7, dtype=np.uint8)))
    tifffile.imwrite(tmp_path / "same.tif", np.ones((6, 6), np.uint16))
    tifffile.imwrite(tmp_path / "wide.tif", np.ones((6, 7), np.uint16))
    field = Field("P1", "A01", "1", tmp_path / "mask.tif", {"dna": tmp_path / "same.tif"})
    function, copy = pickle.loads(pickle.dumps((measure_field, field)))
    assert function(copy)["well"].to_pylist() == ["A01"] * 6
    with pytest.raises(InputError, match=r"wide\.tif is 6 × 7 pixels, but .*mask\.tif is 6 × 6"):
        measure_field(replace(field, images={"dna": tmp_path / "wide.tif"}))
