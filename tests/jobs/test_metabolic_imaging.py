import numpy as np
import pandas as pd
import pytest
import tifffile

import hetdb
from hetdb.errors import InputError

ENDPOINTS = ["redox_ratio", "nadh_tm", "fad_tm"]


def write_field(directory, name, high_fraction, seed=0):
    """Write 144 simulated square cells, some with a long NAD(P)H lifetime; return their row."""
    random = np.random.default_rng([seed, *name.encode()])
    is_high = np.arange(144).reshape(12, 12) < 144 * high_fraction
    values = {
        "n_photons": random.normal(200, 10, (12, 12)),
        "n_t1": random.normal(np.where(is_high, 1310, 850), 40),
        "f_photons": random.normal(100, 5, (12, 12)),
        "f_t1": random.normal(1100, 50, (12, 12)),
    }
    for suffix, matrix in values.items():
        np.savetxt(directory / f"{name}{suffix}.asc", np.kron(matrix, np.ones((3, 3))))
    labels = np.kron(np.arange(1, 145).reshape(12, 12), np.ones((3, 3))).astype(np.uint16)
    tifffile.imwrite(directory / f"{name}.tif", labels)
    return {"field": 1, "cell_mask": f"{name}.tif", "nadh": f"{name}n_t1.asc", "fad": f"{name}f"}


@pytest.fixture
def metabolic_screen(tmp_path):
    wells = [("P1", "A01", 0), ("P1", "A02", 0.25), ("P2", "A02", 0.5), ("P2", "A03", 1)]
    rows = [
        {"plate": plate, "well": well} | write_field(tmp_path, plate + well, fraction)
        for plate, well, fraction in wells
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "fields.csv", index=False)
    (tmp_path / "map.csv").write_text(
        "plate,well,role\nP1,A01,negative\nP1,A02,sample\nP2,A02,sample\nP2,A03,sample\n"
    )
    screen = hetdb.Screen(tmp_path / "omi.duckdb")
    screen.metabolic(tmp_path / "fields.csv", layout=tmp_path / "map.csv")
    return screen


def test_the_omi_index_is_relative_to_the_plates_negatives_or_all_its_cells(metabolic_screen):
    cells = metabolic_screen.sql(
        "select cells.*, value from cells join readout_values using (source_id, source_row)"
        " where readout = 'omi_index'"
    )
    for plate, plate_cells in cells.groupby("plate"):
        baseline = plate_cells[plate_cells.well == "A01"] if plate == "P1" else plate_cells
        expected = (plate_cells[ENDPOINTS] / baseline[ENDPOINTS].mean()) @ [1, 1, -1]
        np.testing.assert_allclose(plate_cells.value, expected, rtol=1e-9)
    assert len(cells) == 4 * 144


def test_a_mean_lifetime_computed_in_sql_is_a_readout(data, tmp_path):
    screen = hetdb.Screen(tmp_path / "lymphocytes.duckdb")
    screen.load(data / "metabolic/lymphocytes.csv", well_column="Cell_Type")
    screen.refresh(readout="tm=mean_lifetime(NADH_a1, NADH_t1, 100 - NADH_a1, NADH_t2)")
    actual = screen.sql("select raw_mean from well_metrics order by well").raw_mean
    expected = pd.read_csv(data / "metabolic/lymphocytes.csv").groupby("Cell_Type").NADH_tm.mean()
    # The lab averages pixels' lifetimes, and this takes each cell's mean parameters.
    np.testing.assert_allclose(actual, expected, rtol=0.03)


def test_a_coculture_is_detected_and_plotted_cell_by_cell(metabolic_screen):
    # P2 fails, as it has no negative control.
    wells = metabolic_screen.subpopulations(include_failed=True).query("readout == 'nadh_tm'")
    assert wells.n_populations.tolist() == [1, 2, 2, 1]
    for options in ({}, {"cutoff": 1060}):
        figure = metabolic_screen.plot(
            "subpopulation_field", readout="nadh_tm", well="A02", **options
        )
        image = figure.axes[0].images[0].get_array()
        is_red = image[..., 0] > image[..., 2]
        np.testing.assert_array_equal(is_red.all(axis=1), np.arange(36) < 9)


def test_measuring_again_replaces_only_the_field_that_changed(metabolic_screen, tmp_path):
    write_field(tmp_path, "P1A01", 1)
    wells = metabolic_screen.metabolic(tmp_path / "fields.csv")
    assert wells.n_cells.tolist() == [144] * 4
    assert wells.nadh_tm.tolist() == pytest.approx([1310, 965, 1080, 1310], rel=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nadh": "", "fad": ""}, "names no nadh or fad"),
        ({"fad": "onen_photons.asc"}, "same recording"),
        ({"nadh": "lost.sdt"}, "lost.sdt"),
        ({"nadh": "on"}, 'Nearest: "one'),
        ({"cell_mask": "small.tif"}, "one size"),
    ],
)
def test_an_invalid_field_list_exits_2_with_the_cause(tmp_path, cli, change, message):
    row = {"plate": "P", "well": "dish 1"} | write_field(tmp_path, "one", 0) | change
    tifffile.imwrite(tmp_path / "small.tif", np.ones((5, 5), np.uint8))
    pd.DataFrame([row]).to_csv(tmp_path / "fields.csv", index=False)
    result = cli("metabolic", tmp_path / "omi.duckdb", tmp_path / "fields.csv")
    assert result.status == 2
    assert message in result.err


def test_the_real_field_reproduces_the_published_redox_ratios(data, tmp_path, cli):
    stem = data / "metabolic/lifetime-images/HPDE_2DG_10"
    (tmp_path / "fields.csv").write_text(
        "Plate,Well,Field,Cell mask,NADH,FAD\n"
        f"HPDE,2DG,10,{stem}n_mask_cells.tiff,{stem}n,{stem}f\n"
    )
    assert cli("metabolic", tmp_path / "omi.duckdb", tmp_path / "fields.csv").status == 0
    actual = hetdb.Screen(tmp_path / "omi.duckdb").sql("from cells order by label")
    expected = pd.read_csv(stem.with_name("features_HPDE_2DG_10_whole_cell.csv"))
    np.testing.assert_allclose(actual.redox_ratio, expected.redox_ratio_mean, rtol=1e-9)


def test_raw_decays_give_cells_that_record_their_fit_method(data, tmp_path, cli):
    beads = data / "metabolic/decays-beads/bigger_beads_2.1ns.sdt"
    mask = np.zeros((256, 256), np.uint8)
    mask[47:50, 47:50], mask[31:35, 74:78] = 1, 2
    tifffile.imwrite(tmp_path / "mask.tif", mask)
    (tmp_path / "fields.csv").write_text(
        f"plate,well,field,cell_mask,nadh\nP,A1,1,mask.tif,{beads}\n"
    )
    command = "metabolic", tmp_path / "omi.duckdb", tmp_path / "fields.csv", "--exponentials", 1
    rejected = cli(*command)
    assert rejected.status == 2
    assert "--estimate-response" in rejected.err
    result = cli(*command, "--estimate-response")
    assert "estimated from the rise" in result.err
    dark, bead = hetdb.Screen(tmp_path / "omi.duckdb").sql("from cells order by label").itertuples()
    assert np.isnan(dark.nadh_tm)
    assert bead.nadh_tm == pytest.approx(2100, rel=0.1)
    assert bead.nadh_fitted_by == "hetdb, with an estimated response"


def test_lifetime_images_are_written_as_tiffs_with_a_png(tmp_path, cli):
    write_field(tmp_path, "one", 0.5)
    result = cli(
        "lifetimes", tmp_path / "out", "--nadh", tmp_path / "onen", "--fad", tmp_path / "onef"
    )
    assert result.status == 0
    written = tifffile.imread(tmp_path / "out/onen_nadh_tm.tif")
    np.testing.assert_allclose(written, np.loadtxt(tmp_path / "onen_t1.asc"), rtol=1e-6)
    assert (tmp_path / "out/onen_lifetimes.png").exists()
    with pytest.raises(InputError, match='Nearest: "laser_mhz"'):
        hetdb.Screen.lifetimes(nadh=tmp_path / "onen", laser=40)
