"""Controls that only some readouts use, as `layout` shows them."""

MAP = "well,role,gene\nA1,negative,\nA2,LMNA,\nA3,LMNB1,\nA4,LMNA,\n" + "".join(
    f"B{column},sample,{gene}\n" for column, gene in enumerate(["LMNB1", *"pqrstu"], 1)
)
ROLES_SQL = "select well, role from well_roles where readout = ? and well < 'B' order by well"


def apply_readouts(database, **selectors):
    readouts = {name: {"expression": name, **pair} for name, pair in selectors.items()}
    database.add_plates("P1", wells="A1:A4,B1:B7")
    return database.apply_maps(MAP, readouts=readouts, layout={"treatment_column": "gene"})


def test_layout_has_the_positive_controls_of_every_readout_with_their_names(database):
    apply_readouts(database, x={"positive": "LMNA"}, y={"positive": "LMNB1"})
    assert database.fetch_layout("role, treatment", "well <= 'B01'") == [
        ("negative", None),
        ("positive", "LMNA"),
        ("positive", "LMNB1 (control)"),
        ("positive", "LMNA"),
        ("sample", "LMNB1"),
    ]
    assert database.fetch_layout("replicate_group", "treatment = 'LMNA'") == ["LMNA"] * 2
    for readout, expected in {"x": ["A02", "A04"], "y": ["A03"]}.items():
        roles = database.con.execute(ROLES_SQL, [readout]).fetchall()
        assert [well for well, role in roles if role == "positive"] == expected


def test_well_with_opposite_roles_is_neither_control_in_layout(database):
    apply_readouts(database, x={"positive": "LMNA"}, y={"negative": "LMNA", "positive": "LMNB1"})
    assert database.fetch_layout("role", "well in ('A02', 'A03')") == ["control", "positive"]
