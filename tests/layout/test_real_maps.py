import pytest


def test_lamin_controls_are_read_and_its_library_stays_sample(database, data):
    database.add_plates("HTIF00177", "HTIF00183", wells="A1:P24")
    database.apply_maps(data / "screens/lamin-sirna/layout.csv", positive="LMNA")
    assert database.count_wells() == {
        "sample": 680,
        "negative": 16,
        "positive": 16,
        "control": 48,
        "empty": 8,
    }
    assert database.fetch_layout("treatment, gene_symbol", "well = 'A01'") == [(None, "CHMP6")] * 2
    first, second, other, _ = [
        group
        for well in ("A01", "A02")
        for group in database.fetch_layout("replicate_group", f"well = '{well}'")
    ]
    assert first == second != other


def test_lamin_roles_do_not_change_with_the_treatment_column(database, data):
    database.add_plates("HTIF00177", wells="A1:P24")
    database.apply_maps(data / "screens/lamin-sirna/layout.csv", positive="LMNA")
    roles = database.fetch_layout("role")
    database.apply_maps(positive="LMNA", layout={"treatment_column": "oligo_id"})
    assert database.fetch_layout("role") == roles
    assert database.fetch_layout("treatment, treatment_in_map", "well = 'A01'") == [
        ("D-005060-01", "sample")
    ]


def test_jump_solvent_wells_and_control_types_come_from_the_second_table(database, data, caplog):
    database.add_plates("BR001", wells="A1:P24").apply_maps(
        *sorted((data / "layouts/jump").iterdir())
    )
    assert database.fetch_layout("treatment", "role = 'negative'") == ["DMSO"] * 64
    assert database.fetch_layout("treatment, role", "well = 'A03'") == [("amlodipine", "sample")]
    assert database.fetch_layout("well", "role = 'positive'") == database.fetch_layout(
        "well", "control_type like 'poscon%'"
    )
    assert "positive controls pool 46 different treatments" in caplog.text


def test_jump_solvent_wells_are_negative_without_the_second_table(database, data):
    database.add_plates("BR001", wells="A1:P24")
    database.apply_maps(data / "layouts/jump/JUMP-Target-1_compound_platemap.tsv")
    assert database.count_wells() == {"negative": 64, "sample": 320}


def test_many_plates_are_distinguished_by_barcode(database, data):
    database.add_plates(*(f"041018_{number}" for number in range(14)), wells="C3:N22")
    database.apply_maps(data / "layouts/many-plates.csv")
    counts = database.count_wells()
    assert (counts["negative"], counts["positive"], sum(counts.values())) == (1632, 24, 5376)
    assert database.count_wells("dose")[0.0316] == 144


def test_a_plate_column_is_detected_from_its_values(database, data):
    plate = "191126-60x-TetON-siRNA-GRP78-PDI-plate2_20191126_133003"
    database.add_plates(plate, wells="A1:P24").apply_maps(data / "layouts/row-column.tsv")
    assert database.count_wells("marker") == {"GRP78": 12, None: 372}


def test_cellprofiler_codes_are_negative_sample_and_positive(database, data):
    database.add_plates("plate_1", wells="A1").apply_maps(data / "layouts/coded-controls.csv")
    assert database.count_wells() == {"negative": 8, "positive": 8, "sample": 10}
    assert database.fetch_layout("role, dose", "well in ('A01', 'A12')") == [
        ("negative", 0),
        ("positive", 150),
    ]


def test_a_dose_column_can_be_chosen(database, data):
    database.add_plates("yeast", wells="B1:C12")
    database.apply_maps(data / "layouts/fcs-doses.csv", layout={"dose_column": "IP"})
    assert database.fetch_layout("dose")[:3] == [5, 3.75, 2.8125]
    assert database.count_wells() == {"sample": 24}


def test_a_genotype_can_be_the_control(database, data):
    database.add_plates("001", wells="C6:F7")
    database.apply_maps(
        data / "layouts/cellprofiler-sqlite-plate.csv", negative="WT", positive="Null"
    )
    assert database.fetch_layout("role, genotype")[:2] == [("negative", "WT"), ("positive", "Null")]


@pytest.mark.parametrize("names", [["example-1"], ["example-2-part-A", "example-2-part-B"]])
def test_stacked_grids_and_a_list_are_layers_of_one_map(database, data, names):
    database.add_plates("P1", wells="A1:H12").apply_maps(
        *(data / f"layouts/grids/{name}.csv" for name in names)
    )
    assert len(database.fetch_layout("well")) == 96
    assert database.fetch_layout("treatment, dose, Bacteria, Killing", "well = 'F06'") == [
        ("B", 0.032, "S. enterocolitis", 61)
    ]


def test_the_third_stack_of_grids_loads(database, data):
    database.add_plates("P1", wells="A1:H12").apply_maps(data / "layouts/grids/more-bacteria.csv")
    assert database.count_wells("treatment") == {"A": 44, "B": 44, None: 8}
