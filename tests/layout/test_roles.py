import pytest

from hetdb.errors import InputError

WELLS = ["A01", "A02", "A03", "B01", "B02", "B03"]
WITH_READOUT = {"readouts": {"x": {"expression": "x"}}}


def format_well_list(header, *rows):
    return "\n".join([f"well,{header}", *map(",".join, zip(WELLS, rows, strict=False))])


@pytest.fixture
def one_plate(database):
    return database.add_plates("P1")


def fetch_role_initials(one_plate):
    return "".join(role[0] for role in one_plate.fetch_layout("role"))


@pytest.mark.parametrize(
    ("text", "roles"),
    [
        (format_well_list("treatment", "DMSO", "dmso_2", "pos", "a", "b", "empty"), "nnpsse"),
        (
            format_well_list("Compound", "0.1% DMSO", "DMSO + IL6", "Ctrl +", "a", "PC", "b"),
            "nspsss",
        ),
        (format_well_list("role", "NC", "PC", "stauro", "", "", ""), "npssss"),
        (format_well_list("role", "negcon", "stauro", "trt", "trt", "trt", "trt"), "ncssss"),
        (format_well_list("type,drug", "control,DMSO", "control,x", "sample,DMSO", ",y"), "ncssss"),
        (format_well_list("role,drug", "neg,water", ",DMSO", "pos,DMSO", ",y"), "ncpsss"),
        (format_well_list("Negative control,Positive control", "x,", ",TRUE", "no,no"), "npssss"),
        (format_well_list("is_control,drug", "1,DMSO", "1,x", "0,y"), "ncssss"),
        (format_well_list("type,drug", "HeLa,vehicle", "HeLa,x"), "nsssss"),
        (format_well_list("drug,ER status", "x,negative", "y,positive"), "ssssss"),
        (format_well_list("siRNA", "siNT", "siNT_2", "siNTRK1", "NT5E"), "nnssss"),
        (format_well_list("gene", "NTC", "NTC1", "SCR", "NTN1"), "nnssss"),
        (format_well_list("gene", "Non-targeting siRNA", "CTR9"), "nsssss"),
        (format_well_list("siRNA", "AllStars Neg", "siPLK1"), "nsssss"),
        (format_well_list("Inhalt", "DMSO", "x"), "nsssss"),
    ],
)
def test_labels_in_the_usual_spellings_are_recognised(one_plate, text, roles):
    assert fetch_role_initials(one_plate.apply_maps(text, **WITH_READOUT)) == roles


def test_the_detected_controls_are_logged_once(one_plate, caplog):
    one_plate.apply_maps(format_well_list("treatment", "DMSO", "DMSO", "pos")).apply_maps()
    assert caplog.text.count("negative controls: DMSO (2 wells)") == 1


@pytest.mark.parametrize(
    ("negative", "roles"),
    [
        ("WATER", "cnssss"),
        ("A1:B1", "nssnss"),
        ("well=A2,B3", "cnsssn"),
        ("dose=10", "csnsns"),
        ("drug=x & dose=10.0", "csnsss"),
        ("DMSO, water", "nnssss"),
        ("none", "csssss"),
    ],
)
def test_a_named_control_replaces_the_recognised_one(one_plate, negative, roles):
    text = format_well_list("drug,dose", "DMSO,0", "water,0", "x,10", "x,1", "y,10", "y,1")
    assert (
        fetch_role_initials(one_plate.apply_maps(text, negative=negative, **WITH_READOUT)) == roles
    )


def test_wells_alone_need_no_map_and_a_control_without_cells_is_kept(one_plate, caplog):
    one_plate.apply_maps(negative="A01:B01", positive="B3")
    assert fetch_role_initials(one_plate) == "nssnsp"
    assert one_plate.fetch_layout("replicate_group") == [None] * 6


def test_a_plate_can_be_one_control_throughout(database):
    database.add_plates("V1", "P1").apply_maps(negative="plate=V1, A1")
    assert fetch_role_initials(database) == "nsssss" + "nnnnnn"


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        (
            format_well_list("drug", "DMSO", "untreated"),
            {},
            '"DMSO", "untreated", and each could be',
        ),
        (format_well_list("drug", "DMSO 0.1%", "DMSO 10%"), {}, "each could be the negative"),
        (format_well_list("drug", "DMSO", "max"), {}, '"max", which does not say.*--positive'),
        (format_well_list("role", "high", "low"), {}, "--negative and --positive"),
        (format_well_list("role,control", "neg,pos"), {}, 'A01 is labelled both "neg" and "pos"'),
        (format_well_list("drug", "B2", "x"), {"positive": "B2"}, "both a well and a label"),
        (format_well_list("a,b", "x,y", "y,x"), {"positive": "x"}, 'in the columns "a", "b"'),
        (
            format_well_list("drug", "x", "y"),
            {"positive": "x", "negative": "A1"},
            "both select A01",
        ),
        (
            format_well_list("drug", "dmso_x"),
            {"negative": "DMSO"},
            r'labelled "DMSO"(.|\n)*dmso_x \(1 well',
        ),
        (format_well_list("drug", "x"), {"negative": "drg=x"}, 'no column "drg".*"drug"'),
        (format_well_list("drug", "x"), {"negative": "drug=z"}, '"drug" column holds: x'),
        (format_well_list("drug", "x"), {"negative": "P23:P24"}, "no well in P23:P24"),
        (
            format_well_list("drug,solvent", "x,DMSO", "y,DMSO"),
            {"negative": "DMSO"},
            "no well labelled",
        ),
        (format_well_list("drug", "x"), {"layout": {"dose_column": "drg"}}, "--dose-column"),
    ],
)
def test_unknown_and_ambiguous_controls_are_never_guessed(one_plate, text, changes, message):
    with pytest.raises(InputError, match=message):
        one_plate.apply_maps(text, **changes, **WITH_READOUT)


def test_ambiguous_labels_do_not_stop_loading_and_select_no_control(one_plate, caplog):
    assert (
        fetch_role_initials(one_plate.apply_maps(format_well_list("drug", "DMSO", "untreated")))
        == "ccssss"
    )
    assert "there is no negative control" in caplog.text


def test_a_control_may_be_on_a_plate_that_is_not_loaded_yet(one_plate):
    one_plate.apply_maps("plate,well,drug\nP1,A1,DMSO\nP2,A1,stattic", positive="stattic")
    assert one_plate.add_plates("P2").apply_maps(positive="stattic").fetch_layout(
        "role", "well = 'A01'"
    ) == [
        "negative",
        "positive",
    ]


def test_a_readout_stores_only_the_roles_in_which_it_differs(one_plate):
    readouts = {"x": {"expression": "x"}, "y": {"expression": "y", "positive": "b"}}
    one_plate.apply_maps(
        format_well_list("drug", "DMSO", "a", "b"), positive="a", readouts=readouts
    )
    assert one_plate.con.execute("from readout_roles").fetchall() == [
        ("P1", "A02", "y", "sample"),
        ("P1", "A03", "y", "positive"),
    ]


@pytest.fixture
def labelled_cells(database):
    database.add_plates("P1", wells="A1:A3").con.execute("""
        alter table cell_data add column Metadata_Compound varchar;
        alter table cell_data add column amount double;
        alter table cell_data add column area double;
        insert into cell_data by name
        select 0 as plate_id, 0 as source_id, 0 as source_row, *
        from (values ('A01', 'DMSO', 0, 1), ('A02', 'x', 2.5, 2), ('A03', 'x', 5, 3),
            ('A03', 'x', 5, 4)) as cells (well, Metadata_Compound, amount, area)
    """)
    return database


def test_labels_and_doses_can_come_from_the_cells(labelled_cells):
    labelled_cells.apply_maps(positive="amount=5", layout={"dose_column": "amount"})
    assert labelled_cells.fetch_layout("role, treatment, dose") == [
        ("negative", "DMSO", 0),
        ("sample", "x", 2.5),
        ("positive", "x", 5),
    ]


def test_a_column_that_varies_within_a_well_cannot_describe_it(labelled_cells):
    with pytest.raises(InputError, match='well A03 differ in "area"'):
        labelled_cells.apply_maps(layout={"dose_column": "area"})


def test_stimulated_and_unstimulated_vehicle_wells_are_never_pooled(one_plate):
    text = format_well_list("compound,stimulus", "DMSO,IL6", "DMSO,none", "DMSO,", "x,IL6")
    with pytest.raises(InputError, match=r"stimulus=IL6.*each could be the negative control"):
        one_plate.apply_maps(text, **WITH_READOUT)
    assert (
        fetch_role_initials(one_plate.apply_maps(text, negative="treatment=DMSO & stimulus=IL6"))
        == "ncc" + "sss"
    )
    assert (
        fetch_role_initials(
            one_plate.apply_maps(format_well_list("compound,stimulus", "DMSO,IL6", "DMSO,il6"))
        )
        == "nnssss"
    )


@pytest.mark.parametrize("dose", ["dose=10uM", "dose=0.01 mM", "Dose (nM)=10 µM", "dose=10"])
def test_a_control_may_be_named_by_a_dose_in_any_unit(one_plate, dose):
    text = format_well_list("drug,Dose (nM)", "DMSO,", "x,10000", "x,100", "y,10000")
    assert fetch_role_initials(one_plate.apply_maps(text, positive=f"drug=x & {dose}")) == "npssss"


def test_the_error_names_the_condition_that_matches_no_well(one_plate):
    with pytest.raises(InputError, match='"dose" column holds: 0\\.1 µM'):
        one_plate.apply_maps(
            format_well_list("drug,Dose (nM)", "x,100"), positive="drug=x & dose=5uM"
        )


@pytest.mark.parametrize(
    ("labels", "is_mixed"),
    [
        (["Neg1", "Neg2", "pos_1", "pos_2"], False),
        (["DMSO 0.1%", "0.1% DMSO"], False),
        (["Positive control (a)", "Positive control (b)"], True),
    ],
)
def test_spellings_of_one_control_do_not_warn_about_pooling(one_plate, caplog, labels, is_mixed):
    one_plate.apply_maps(format_well_list("treatment", *labels))
    assert ("controls pool" in caplog.text) == is_mixed


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("Concentration (mM),Final Concentration (nM)", "10,500"),
        ("Conc (stock),Conc (uM)", "10,0.5"),
        ("Conc. [nM] final", "500"),
        ("Conc 1 (nM)", "500"),
        ("nM", "500"),
        ("[Compound] (nM)", "500"),
        ("Dose_M", "5e-7"),
        ("Volume,Unit,Conc,Unit", "10,nL,500,nM"),
        ("Volume,Unit,Conc (nM)", "10,nL,500"),
        ("Conc (nM),Time,Unit", "500,24,h"),
        ("Compound concentration,Compound concentration unit", "500,nM"),
    ],
)
def test_the_final_concentration_is_selected_with_its_unit(one_plate, header, values):
    one_plate.apply_maps(format_well_list(f"drug,{header}", f"x,{values}"))
    assert one_plate.fetch_layout("treatment, dose, dose_unit", "well = 'A01'") == [
        ("x", 0.5, "µM")
    ]


def test_a_log_dose_column_is_rejected(one_plate):
    with pytest.raises(InputError, match="the dose 2 is a logarithm"):
        one_plate.apply_maps(format_well_list("drug,Concentration (log nM)", "x,2"))


@pytest.mark.parametrize(
    "text",
    [
        "Plate,Well,Assay Plate,Assay Well,Compound\nL1,B1,P1,A2,x",
        "Well_96,Well_384,Compound\nB1,A2,x",
        "Dispensed well,Fluid name\nA2,x",
        "96w,1,2\nA,neg,x\nB,pos,y",
    ],
)
def test_treatments_are_assigned_to_the_wells_of_the_assay_plate(one_plate, text):
    assert one_plate.apply_maps(text).fetch_layout("well", "treatment = 'x'") == ["A02"]


@pytest.mark.parametrize(
    ("text", "suggested_selector"),
    [
        (
            format_well_list("siRNA,Compound", "siNT,DMSO", "siTP53,DMSO"),
            "treatment=DMSO & siRNA=siNT",
        ),
        (format_well_list("Treatment", "DMSO +", "DMSO -"), "DMSO +"),
    ],
)
def test_vehicle_wells_with_and_without_a_stimulus_or_sirna_are_ambiguous(
    one_plate, text, suggested_selector
):
    with pytest.raises(InputError) as raised:
        one_plate.apply_maps(text, **WITH_READOUT)
    assert f'--negative "{suggested_selector}"' in str(raised.value)
    assert one_plate.apply_maps(text, negative=suggested_selector, **WITH_READOUT).fetch_layout(
        "well", "role = 'negative'"
    ) == ["A01"]


def test_wells_that_differ_in_another_condition_are_not_replicates(one_plate, caplog):
    text = format_well_list("drug,Cell line", "x,HeLa", "x,U2OS")
    one_plate.apply_maps(text, layout={"replicate_columns": ["cell_line"]})
    assert "are not replicates" not in caplog.text
    one_plate.apply_maps(text)
    assert 'differ in "Cell line" share their controls, but are not replicates' in caplog.text
    assert one_plate.fetch_layout("replicate_group", "is_mapped") == ["x, HeLa", "x, U2OS"]


def test_doses_without_a_treatment_log_a_warning(one_plate, caplog):
    one_plate.apply_maps(format_well_list("drug,dose", "x,1", ",3", ",10", ",0"))
    assert 'a dose but no "drug" for A02, A03.' in caplog.text
