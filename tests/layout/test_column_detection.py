import unicodedata

import pytest


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("drug1,drug1.conc,drug1.units", "a,10,{unit}"),
        ("drug,Dose_UoM,Volume Units,Dose", "a,{unit},mM,10"),
        ("drug,dose,Einheit", "a,10,{unit}"),
        ("drug,Conc,Stock Conc,Stock Conc Unit,Unit", "a,10,5,mM,{unit}"),
        ("drug,Dose (mM),note,Dose unit", "a,10,x,{unit}"),
        ("drug1,drug2,conc1,conc2,conc_unit2,conc_unit1", "a,,10,0,mM,{unit}"),
    ],
)
def test_the_unit_column_of_a_dose_is_used(database, header, row):
    rows = [f"A1,{row.format(unit='uM')}", f"A2,{row.format(unit='nM')}"]
    database.add_plates("P1", wells="A1:A2").apply_maps("\n".join([f"well,{header}", *rows]))
    assert database.fetch_layout("dose, dose_unit") == [(10, "µM"), (0.01, "µM")]


@pytest.mark.parametrize("header", ["Working conc. in well (nM)", "Endkonzentration [nM]"])
def test_the_only_concentration_with_levels_is_the_dose(database, caplog, header):
    plate_map = f"well,drug,{header},Stock (mM)\nA1,a,1000,10\nA2,a,10,1"
    database.add_plates("P1", wells="A1:A2").apply_maps(plate_map)
    assert database.fetch_layout("dose") == [1, 0.01]
    assert f'doses from "{header}"' in caplog.text


def test_wells_that_differ_in_any_concentration_are_not_replicates(database, caplog):
    database.add_plates("P1", wells="A1:A3").apply_maps(
        "well,drug,EGF (ng/mL),Glucose (mM)\nA1,a,1,5\nA2,a,2,5\nA3,a,2,25"
    )
    assert len(database.count_wells("replicate_group")) == 3
    assert 'samples that differ in "Glucose (mM)" are not replicates' in caplog.text


def test_each_plate_has_its_own_treatment_column(database, caplog):
    database.add_plates("P1", "P2", wells="A1:A4").apply_maps(
        "plate,well,compound,gene\nP1,A1,DMSO,\nP1,A2,a,EGFR\nP1,A3,b,\nP1,A4,,MET\n"
        "P2,A1,,non-targeting\nP2,A2,,TP53\nP2,A3,,KRAS\nP2,A4,stattic,"
    )
    assert database.fetch_layout("treatment") == [
        *("DMSO", "a", "b", None),
        *("non-targeting", "TP53", "KRAS", "stattic"),
    ]
    assert database.fetch_layout("well", "role = 'negative'") == ["A01", "A01"]
    assert 'treatments from "compound" and "gene"' in caplog.text


def test_the_columns_that_name_the_lamin_samples_are_suggested(database, data, caplog):
    database.add_plates("P1", wells="A1:P24").apply_maps(data / "screens/lamin-sirna/layout.csv")
    assert '--treatment-column "gene_symbol" or --treatment-column "oligo_id"' in caplog.text


@pytest.mark.parametrize(("map_form", "option_form"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_labels_are_equal_in_any_unicode_normalization(database, map_form, option_form):
    def normalize_option(text):
        return unicodedata.normalize(option_form, text)

    paths = [
        database.write_file(
            unicodedata.normalize(map_form, f"{plate}.csv"),
            unicodedata.normalize(map_form, f"well,molécule\nA1,témoin\nA2,{drug}\nA3,")
            + normalize_option(drug),
        )
        for plate, drug in (("Boîte", "caféine"), ("Côté", "théine"))
    ]
    database.add_plates("Boîte", "Côté", wells="A1:A3").apply_maps(
        *paths,
        negative=normalize_option("témoin"),
        layout={"treatment_column": normalize_option("molécule")},
    )
    assert database.count_wells("treatment") == {"témoin": 2, "caféine": 2, "théine": 2}
    assert database.count_wells() == {"negative": 2, "sample": 4}
