import numpy as np
import pytest
import tifffile

import hetdb
from benchmarks.measuring import simulate_labelled_field
from hetdb.display.plots import style
from hetdb.display.plots.memberships import draw_cell_metric
from hetdb.errors import InputError
from hetdb.readers.image_list import read_image_list

HEADER = "plate,well,field,cell_mask,nucleus_mask,image_tubulin,image_integrin"


def format_line(plate="001", well="A1", field=1, mask="cells.tif", tubulin="tubulin.tif"):
    return f"{plate},{well},{field},{mask},nuclei.tif,{tubulin},integrin.tif"


@pytest.fixture
def measure_images(tmp_path, cli):
    labels, images, nuclei = simulate_labelled_field(160, 12)
    planes = images | {"cells": labels, "nuclei": nuclei, "empty": 0 * labels, "cut": labels[1:]}
    for name, plane in planes.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", plane.astype(np.uint16))

    def run_measure(*lines):
        (tmp_path / "images.csv").write_text("\n".join([HEADER, *lines]))
        return cli("measure", tmp_path / "screen.duckdb", tmp_path / "images.csv")

    run_measure.screen = hetdb.Screen(tmp_path / "screen.duckdb")
    run_measure.counts = lambda: (
        run_measure.screen.sql("select plate, well, n_cells from wells order by all")
        .to_numpy()
        .tolist()
    )
    return run_measure


def test_measuring_again_changes_only_the_fields_whose_files_changed(measure_images, tmp_path):
    lines = format_line(), format_line(well="B2", tubulin="integrin.tif")
    assert measure_images(*lines).status == 0
    assert "already measured" in measure_images(*lines).err
    tifffile.imwrite(tmp_path / "tubulin.tif", np.full((160, 160), 7, np.uint16))
    assert measure_images(*lines).status == 0
    assert measure_images.counts() == [["001", "A01", 12], ["001", "B02", 12]]
    staining = measure_images.screen.sql(
        "select max(staining) as top from cells group by well order by well"
    )
    assert staining.top[0] == 7 < staining.top[1]


def test_imaging_metrics_avoid_the_readouts_channel_and_are_plotted(measure_images, tmp_path):
    measure_images(format_line())
    origins = measure_images.screen.metrics(readout="mean_tubulin").set_index("metric")
    assert origins.is_available.all()
    assert origins.origin[["staining", "focus_sd"]].tolist() == [
        "mean_integrin",
        "focus_sd_integrin",
    ]
    focus = measure_images.screen.sql(
        "select x, y, focus from cells join cell_metrics using (source_row)"
    )
    with hetdb.connect(measure_images.screen.path) as con, style.use_plot_style():
        overlay = (
            draw_cell_metric(con, "", images=tmp_path / "images.csv").axes[1].images[0].get_array()
        )
        point_values = draw_cell_metric(con, "", well="a1").axes[0].collections[0].get_array()
    assert (
        overlay[focus.y.round().astype(int), focus.x.round().astype(int)].tolist()
        == focus.focus.tolist()
    )
    assert sorted(point_values) == sorted(focus.focus)


def test_a_missing_image_or_a_mask_of_the_wrong_size_skips_only_its_plate(measure_images):
    result = measure_images(
        format_line(),
        format_line("002"),
        format_line("002", field=2, tubulin="gone.tif"),
        format_line("003", mask="cut.tif"),
    )
    assert result.status == 2 and "Traceback" not in result.err
    assert "gone.tif: No such file" in result.err and "is 159 × 160" in result.err
    assert measure_images.counts() == [["001", "A01", 12]]


def test_an_empty_mask_is_reported_and_never_erases_cells(measure_images):
    result = measure_images(format_line(), format_line(well="A2", mask="empty.tif"))
    assert result.status == 0 and "the cell mask is empty in A02 field 1" in result.err
    result = measure_images(format_line(mask="empty.tif"))
    assert result.status == 2 and "is now empty" in result.err
    assert measure_images.counts() == [["001", "A01", 12]]


def test_a_list_saved_by_a_spreadsheet_reads_like_a_clean_one(tmp_path):
    (tmp_path / "a.csv").write_text("plate,well,field,cell_mask,image_DNA\n01,A01,1,m/a.tif,b.tif")
    messy = "Plate;Well;Field;Cell Mask;Image_DNA;\r\n01; a1 ;1;m\\a.tif;b.tif;\r\n;;;;;\r\n"
    (tmp_path / "b.csv").write_text(messy, encoding="utf-8-sig")
    assert read_image_list(tmp_path / "b.csv") == read_image_list(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("plate,well,mask\n1,A1,a.tif", "has no column field, cell_mask"),
        (
            f"{HEADER}\n{format_line()}\n{format_line(well='A01')}",
            "line 3 repeats the field 001 A01 1",
        ),
        (f"{HEADER}\n{format_line(tubulin='')}", "line 2 has no image_tubulin"),
        (HEADER, "at least one row"),
    ],
)
def test_an_invalid_list_raises_with_the_line_or_column(tmp_path, text, message):
    (tmp_path / "images.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_image_list(tmp_path / "images.csv")
