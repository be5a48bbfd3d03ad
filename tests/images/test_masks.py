import sys

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from hetdb.errors import InputError, UnavailableError
from hetdb.images.masks import (
    check_same_size,
    compute_label_means,
    read_image,
    read_mask,
    renumber_labels,
)


@pytest.fixture
def write_tiff(tmp_path):
    def write_pixels(pixels, **options):
        tifffile.imwrite(tmp_path / "plane.tif", np.asarray(pixels), **options)
        return tmp_path / "plane.tif"

    return write_pixels


def test_a_label_mask_keeps_its_numbers(write_tiff):
    labels = np.array([[0, 7, 7], [900, 900, 0]], np.uint16)
    assert read_mask(write_tiff(labels)).tolist() == labels.tolist()


@pytest.mark.parametrize("foreground", [np.uint8(255), np.uint16(1), np.float32(1), np.True_])
def test_a_binary_mask_is_labelled_by_connected_components(write_tiff, foreground):
    mask = np.array([[1, 0, 0, 1], [0, 1, 0, 0]], foreground.dtype) * foreground
    assert read_mask(write_tiff(mask)).tolist() == [[1, 0, 0, 2], [0, 1, 0, 0]]


def test_nuclei_split_cells_that_a_binary_mask_has_merged(write_tiff):
    merged = np.array([[1, 1, 1, 1, 1, 1, 0, 1]] * 2, np.uint8)
    nuclei = np.array([[4, 0, 0, 0, 0, 2, 0, 0]] * 2, np.int32)
    assert read_mask(write_tiff(merged), nuclei).tolist() == [[4, 4, 4, 2, 2, 2, 0, 5]] * 2


def test_an_empty_mask_has_no_cells(write_tiff):
    assert renumber_labels(read_mask(write_tiff(np.zeros((3, 5), np.uint8))))[0].size == 0


@pytest.mark.parametrize("value", [0.5, -1, np.nan])
def test_a_mask_with_fractional_negative_or_nan_values_is_rejected(write_tiff, value):
    with pytest.raises(InputError, match="is not a mask"):
        read_mask(write_tiff([[0, 2.0], [value, 1]]))


def test_greyscale_saved_as_rgb_is_accepted_and_colour_is_rejected(write_tiff):
    grey = np.arange(30, dtype=np.uint8).reshape(5, 6)
    assert (read_image(write_tiff(np.dstack([grey] * 3), photometric="rgb")) == grey).all()
    with pytest.raises(InputError, match="not one grey plane"):
        read_image(write_tiff(np.dstack([grey, grey, grey + 1]), photometric="rgb"))


def test_errors_name_the_missing_or_damaged_file(tmp_path):
    with pytest.raises(InputError, match=r"missing\.tif does not exist"):
        read_image(tmp_path / "missing.tif")
    (tmp_path / "text.tif").write_text("not an image")
    with pytest.raises(InputError, match=r"text\.tif cannot be read"):
        read_image(tmp_path / "text.tif")


def test_a_size_mismatch_names_both_files():
    with pytest.raises(InputError, match=r"b\.tif is 2 × 4 pixels, but a\.tif is 2 × 3"):
        check_same_size({"a.tif": np.zeros((2, 3)), "b.tif": np.zeros((2, 4))})


def test_a_missing_library_error_has_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "tifffile", None)
    with pytest.raises(UnavailableError, match=r"pip install .\.\[images\]"):
        read_image("any.tif")


def test_means_of_sparse_labels_match_scipy_and_skip_missing_pixels():
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 3, 70_000, 2_000_000_000], (20, 30)).astype(np.int32)
    image = rng.normal(size=labels.shape)
    image[labels == 3] = np.nan
    unique_labels, dense_labels = renumber_labels(labels)
    means = compute_label_means(dense_labels, image, len(unique_labels))
    assert unique_labels.tolist() == [3, 70_000, 2_000_000_000]
    assert np.isnan(means[0])
    assert means[1:] == pytest.approx(
        [ndimage.mean(image, labels == label) for label in unique_labels[1:]]
    )
