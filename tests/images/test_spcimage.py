import numpy as np
import pandas as pd
import pytest

from hetdb.errors import InputError
from hetdb.images.masks import read_mask
from hetdb.images.metabolic import measure_endpoints
from hetdb.images.spcimage import LifetimeImage, read_spcimage

MATRICES = {
    "photons": [[10, 20], [30, 40]],
    "a1[%]": [[80, 50], [0, 70]],
    "a2[%]": [[20, 50], [0, 30]],
    "t1": [[400, 300], [0, 500]],
    "t2": [[2400, 2000], [0, 3000]],
}
MEAN_LIFETIMES = [[800, 1150], [np.nan, 1250]]


def write_export(directory, changes=(), newline="\n"):
    for name, matrix in (MATRICES | dict(changes)).items():
        if matrix is not None:
            np.savetxt(directory / f"dish 1_{name}.asc", matrix, "%g", newline=newline)
    return directory / "dish 1"


@pytest.fixture(scope="module")
def published_field(data):
    directory = data / "metabolic/lifetime-images"
    images = {name: read_spcimage(directory / f"HPDE_2DG_10{name[0]}") for name in ("nadh", "fad")}
    masks = [
        read_mask(directory / f"HPDE_2DG_10n_mask_{object_type}.tiff")
        for object_type in ("cells", "nuclei")
    ]
    return images, *masks, pd.read_csv(directory / "features_HPDE_2DG_10_whole_cell.csv")


def test_endpoints_match_the_published_table_except_for_its_unfitted_zeros(published_field):
    images, cells, _, expected = published_field
    actual = measure_endpoints(cells, images).to_pandas()
    assert actual.label.tolist() == expected.mask_label.tolist() == list(range(1, 46))
    np.testing.assert_allclose(actual.redox_ratio, expected.redox_ratio_mean, rtol=1e-9)
    for name in ("nadh", "fad"):
        with_zeros = actual[f"{name}_tm"] * actual[f"{name}_pct_fitted"] / 100
        np.testing.assert_allclose(with_zeros, expected[f"{name}_tau_mean_mean"], rtol=1e-6)
    assert (actual.area * (1 - actual.nadh_pct_fitted / 100)).sum() == pytest.approx(2)


def test_nucleus_pixels_are_excluded_from_the_means(published_field):
    images, cells, nuclei, _ = published_field
    actual = measure_endpoints(cells, images, nuclei)["nadh_tm"].to_pylist()
    plane = images["nadh"].planes["tm"]
    assert actual == pytest.approx(
        [np.nanmean(plane[(cells == n) & (nuclei == 0)]) for n in range(1, 46)]
    )


def test_a_cell_without_fitted_pixels_or_fad_has_nulls():
    def build_image(intensity, tm):
        return LifetimeImage({"intensity": np.array([intensity]), "tm": np.array([tm])}, "")

    images = {
        "nadh": build_image([6.0, 4, 9], [500, np.nan, np.nan]),
        "fad": build_image([2.0, 0, 0], [1.0] * 3),
    }
    cells = measure_endpoints(np.array([[7, 7, 9]], np.int32), images).to_pydict()
    assert (cells["nadh_tm"], cells["redox_ratio"]) == ([500, None], [3, None])


@pytest.mark.parametrize("suffix", ["", "_", "_photons.asc", "_a1[%].asc", "_t2.asc"])
def test_an_export_is_found_from_any_matrix_or_its_prefix(tmp_path, suffix):
    write_export(tmp_path, newline=" \r\n")
    np.savetxt(tmp_path / "dish 10_t1.asc", [[1]])
    planes = read_spcimage(tmp_path / f"dish 1{suffix}").planes
    np.testing.assert_allclose(planes["tm"], MEAN_LIFETIMES)
    np.testing.assert_allclose(planes["intensity"], MATRICES["photons"])


@pytest.mark.parametrize(
    "changes",
    [
        {"a2[%]": None},
        {"a1[%]": None, "a2[%]": None, "a1": [[8, 1], [0, 14]], "a2": [[2, 1], [0, 6]]},
        {"a2[%]": [[10, 25], [0, 15]], "t3": MATRICES["t2"]},
    ],
    ids=["no a2", "absolute amplitudes", "three components"],
)
def test_other_choices_of_matrices_give_the_same_lifetimes(tmp_path, changes):
    np.testing.assert_allclose(
        read_spcimage(write_export(tmp_path, changes)).planes["tm"], MEAN_LIFETIMES
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"t2": None}, "lacks _t2.asc"),
        ({"t2": None, "a2[%]": None}, "lacks _t2.asc"),
        ({"photons": None, "a1[%]": None}, r"lacks _photons.asc, _a1\[%\].asc"),
        ({"a3[%]": [[1, 1], [1, 1]]}, "lacks _t3.asc"),
        ({"t1": [[1, 2, 3]]}, "1 × 3 pixels"),
        ({"t1": []}, "not rows of numbers"),
    ],
)
def test_an_invalid_export_is_rejected_with_the_cause(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_spcimage(write_export(tmp_path, changes))


def test_decimal_commas_are_rejected_and_not_read_as_two_numbers(tmp_path):
    write_export(tmp_path).with_name("dish 1_t1.asc").write_text("400,5 300,1\n0 500,2\n")
    with pytest.raises(InputError, match="decimal mark"):
        read_spcimage(tmp_path / "dish 1")


def test_a_wrong_prefix_error_suggests_the_nearest_export(tmp_path):
    with pytest.raises(InputError, match='Nearest: "dish 1"'):
        read_spcimage(write_export(tmp_path).with_name("dish1"))
