import pytest

from hetdb.readers.image_list import read_image_list


@pytest.mark.parametrize(
    "preamble", ["", "Images of May\n\n", "sep=,\n", "Date,2024-01-05\nBy,JS\n"]
)
def test_a_preamble_is_skipped_and_a_float_field_number_is_normalized(tmp_path, preamble):
    path = tmp_path / "images.csv"
    path.write_text(preamble + "plate,well,field,cell_mask,image_DNA\nP1,a1,2.0,m.tif,d.tif\n")
    (field,) = read_image_list(path)
    assert (field["plate"], field["well"], field["field"]) == ("P1", "A01", "2")
