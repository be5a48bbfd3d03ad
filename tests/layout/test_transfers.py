import random

import pytest

from hetdb.errors import InputError

HEADER = (
    "Source Plate Name,Source Well,Source Concentration,Source Concentration Units,"
    "Destination Plate Name,Destination Plate Barcode,Destination Well,Transfer Volume,"
    "Actual Volume,Sample Name,Destination Concentration,Destination Concentration Units,"
    "Fluid Units,Transfer Status"
)
PREAMBLE = "Run ID,17\nRun Date/Time,2024-01-02 10:00:00\nProtocol Name,\n\n"
FOOTER = "\n\nInstrument Name,E1\nInstrument Model,Echo 550\n"
CONDITION = "role, treatment, dose, dose_unit"


def format_transfer(well, name, molar=0, *, plate="P1", actual=50, status=""):
    return f"S1,A1,10,mM,Greiner_384,{plate},{well},50,{actual},{name},{molar},M,%,{status}"


def format_report(details, exceptions=()):
    failures = "\n".join(["[EXCEPTIONS]", HEADER, *exceptions, "", ""])
    return PREAMBLE + failures + "\n".join(["[DETAILS]", HEADER, *details]) + FOOTER


def test_a_backfill_is_no_treatment_and_split_transfers_add_up(database, caplog):
    report = format_report(
        [
            format_transfer("A1", "DMSO"),
            format_transfer("A2", ""),
            format_transfer("A3", "DMSO"),
            format_transfer("A3", "drugA", 1e-6),
            format_transfer("A4", "drugA", 1e-5),
            format_transfer("A4", "drugA", 5e-6),
            format_transfer("A4", ""),
            format_transfer("A4", "diluent 7"),
        ]
    )
    database.add_plates("P1", wells="A1:A4").apply_maps(report)
    assert database.fetch_layout(CONDITION) == [
        ("negative", "DMSO", 0, "µM"),
        ("negative", "vehicle", 0, "µM"),
        ("sample", "drugA", 1, "µM"),
        ("sample", "drugA", 15, "µM"),
    ]
    assert "solvent beside a treatment is a backfill (2 wells)" in caplog.text


def test_failed_transfers_are_left_out_until_the_map_changes(database, caplog):
    details = [
        format_transfer("A1", "DMSO"),
        format_transfer("A2", "drugA", 1e-6, actual=20),
        format_transfer("A3", "drugA", 1e-6, status="1202007: no fluid"),
        format_transfer("A4", "DMSO"),
    ]
    report = format_report(details, [format_transfer("A4", "drugB", 1e-6)])
    database.add_plates("P1", wells="A1:A4").apply_maps(report)
    assert database.con.sql("select well, reason from failed_transfers order by 1").fetchall() == [
        ("A02", "20 of 50 nL were transferred"),
        ("A03", "1202007: no fluid"),
        ("A04", "listed among the report's exceptions"),
    ]
    excluded_query = "select list(well order by well) from excluded_wells"
    assert database.con.execute(excluded_query).fetchone() == (["A02", "A03", "A04"],)
    assert database.fetch_layout("well", "role = 'negative'") == ["A01"]
    assert "3 wells with a failed transfer" in caplog.text
    database.apply_maps(format_report(details[:2]))
    assert database.con.execute(excluded_query).fetchone() == (["A02"],)


def test_the_order_and_the_files_of_transfers_do_not_matter(database):
    rng = random.Random(0)
    transfers, expected = [], []
    for plate in ("P1", "P2"):
        for column in range(1, 13):
            well, dose, anchor_dose = f"A{column}", 2 ** (column % 4), [0, 3, 5][column % 3]
            transfers += [
                format_transfer(well, "zeta", dose / 1e6, plate=plate),
                format_transfer(well, "DMSO", plate=plate),
            ]
            expected.append(f"zeta at {dose} µM")
            if anchor_dose:
                transfers.append(format_transfer(well, "alpha", anchor_dose / 1e6, plate=plate))
                expected[-1] += f" + alpha at {anchor_dose} µM"
    database.add_plates("P1", "P2", wells="A1:A12")
    for _ in range(3):
        rng.shuffle(transfers)
        database.apply_maps(
            database.write_file("first.csv", format_report(transfers[:30])),
            database.write_file("second.csv", format_report(transfers[30:])),
        )
        assert database.fetch_layout("replicate_group") == expected


def test_a_pick_list_without_concentrations_has_amounts_as_doses(database, caplog):
    database.add_plates("P1", wells="A1:A3").apply_maps(
        "Source Well,Destination Well,Transfer Volume,Sample ID\n"
        "P24,A1,50,DMSO\nA1,A2,50,drugA\nA1,A3,5,drugA\nP24,A3,45,DMSO"
    )
    assert database.fetch_layout("replicate_group") == ["DMSO", "drugA at 50 nL", "drugA at 5 nL"]
    assert "doses are the amounts transferred" in caplog.text


def test_unnamed_transfers_are_not_taken_for_controls(database):
    database.add_plates("P1", wells="A1:A2").apply_maps(
        "Source Well,Destination Row,Destination Column,Transfer Volume\n"
        "A1,1,1,50\nA2,1,2,5\nP24,1,2,45"
    )
    assert database.fetch_layout('role, "Source Well"') == [
        ("sample", "A1"),
        ("sample", "A2 + P24"),
    ]


def test_a_table_of_source_wells_names_the_transfers(database):
    database.add_plates("P1", wells="A1:A2").apply_maps(
        "Source Well,Destination Well,Transfer Volume,Destination Concentration (µM)\n"
        "P24,A1,50,0\nP24,A2,45,0\nB7,A2,5,2",
        database.write_file("library.csv", "Source Well,compound\nB7,drugA\nP24,DMSO"),
    )
    assert database.fetch_layout(CONDITION) == [
        ("negative", "DMSO", 0, "µM"),
        ("sample", "drugA", 2, "µM"),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("A1,A1,5,drugA,1\nA2", "line 3: the well is missing"),
        ("A1,A1,5,drugA,1\nA2,A1,5,drugA,2", 'line 3 adds "drugA" to a well a second time'),
    ],
)
def test_an_ambiguous_pick_list_is_refused(database, rows, message):
    with pytest.raises(InputError, match=message):
        database.add_plates("P1").apply_maps(
            f"Source Well,Destination Well,Transfer Volume,Compound,Conc (µM)\n{rows}"
        )


D300_GROUPS = ["DMSO", "drugA at 10 µM", "drugA at 0.1 µM + drugB at 2 µM"]


def test_d300_details_have_numbered_plates_and_normalization(database, caplog):
    database.add_plates("P1", "P2", wells="A1:A3").apply_maps(
        'Plate,"Dispensed\nwell",Fluid,Fluid name,Dispensed conc.,Conc. units,Volume units\n'
        "2,A01,,DMSO normalization,,,nL\n2,A01,,a+Tw normalization,,,nL\n2,A02,1,drugA,10,µM,nL\n"
        "2,A03,2,drugB,2,µM,nL\n2,A03,1,drugA,100,nM,nL\n2,A03,,DMSO normalization,,,nL"
    )
    assert database.fetch_layout("replicate_group", "plate = 'P2'") == D300_GROUPS
    assert database.fetch_layout("plate, well", "role = 'negative'") == [("P2", "A01")]
    assert "plate 2 is P2" in caplog.text


def test_a_d300_table_may_have_a_column_for_each_fluid(database):
    database.add_plates("P1", wells="A1:A3").apply_maps(
        'Dispensed well,Fluid name,Concentration,"Conc. (µM)\ndrugA","Conc. (nM)\ndrugB",'
        '"Volume (nL)\nDMSO normalization"\n'
        "A01,,,,,50\nA02,drugA,10,10,,0\nA03,2 Fluids,,0.1,2000,9"
    )
    assert database.fetch_layout("replicate_group") == D300_GROUPS
    with pytest.raises(InputError, match='"2 Fluids", but does not say which'):
        database.apply_maps("Dispensed well,Fluid name,Concentration\nA01,2 Fluids,")
