"""Which wells form assays, by default and as the user defines them."""

import logging
import shutil

import pytest

import hetdb
from hetdb import InputError
from hetdb.store.connection import open_store
from tests.layout.conftest import LayoutDatabase


@pytest.fixture
def database(empty_file, tmp_path, caplog):
    caplog.set_level(logging.INFO, "hetdb")
    with open_store(shutil.copy(empty_file, tmp_path / "screen.duckdb")) as con:
        yield LayoutDatabase(con, tmp_path)


def apply_wells(database, header, rows, **changes):
    """Map a plate's wells to the space-separated `rows`; return each well's assay or None."""
    rows = rows.split()
    database.add_plates("P1", wells=f"A1:A{len(rows)}")
    lines = [f"well,{header}", *(f"A{number},{row}" for number, row in enumerate(rows, 1))]
    database.apply_maps("\n".join(lines), readouts={"x": {"expression": "x"}}, **changes)
    query = "select assay_wells.assay from layout left join assay_wells using (well) order by well"
    return [assay for (assay,) in database.con.execute(query).fetchall()]


@pytest.mark.parametrize(
    ("column", "rows", "expected"),
    [
        ("Cell Line", "DMSO,HeLa x,hela DMSO,HeLa DMSO,U2OS x,U2OS", ["HeLa"] * 3 + ["U2OS"] * 2),
        ("donor", "DMSO,1 x,1 DMSO,2 x,2 x,", ["1", "1", "2", "2", None]),
        ("stimulus", "DMSO,IL6 x,IL6 DMSO, x,", ["IL6", "IL6", "none", "none"]),
        ("time", "DMSO,2h x,2h DMSO,30min x,30min", ["2h", "2h", "30min", "30min"]),
        ("time", "DMSO,10:32 x,10:32 DMSO,11:05 x,11:05", [None] * 4),
        ("genotype", "DMSO,WT x,WT x,WT positive,KO", [None] * 4),
        ("stimulus", "negative,none negative,IL6 x,IL6 y,IL6", [None] * 4),
        ("assay", "DMSO,a x,a DMSO,b x,b", [None] * 4),
    ],
)
def test_a_column_gives_assays_only_if_each_value_has_its_own_controls(
    database, caplog, column, rows, expected
):
    assert apply_wells(database, f"drug,{column}", rows) == expected
    assert (f'assays, by "{column}"' in caplog.text) == any(expected)


def test_columns_combine_and_make_each_others_vehicles_unambiguous(database):
    rows = " ".join(f"{d},{line},{s}" for line in "LM" for s in "ST" for d in ("DMSO", "x"))
    assays = apply_wells(database, "drug,cell_type,cytokine", rows)
    assert assays[::2] == assays[1::2] == ["L, S", "L, T", "M, S", "M, T"]
    assert database.fetch_layout("role") == ["negative", "sample"] * 4


@pytest.mark.parametrize(
    ("layout", "rows"),
    [({}, "DMSO,L x,L x,M x,M"), ({"assay_columns": [""]}, "DMSO,L x,L x,M DMSO,M")],
)
def test_values_in_one_assay_are_not_replicates(database, layout, rows):
    assert apply_wells(database, "drug,cell_line", rows, layout=layout) == [None] * 4
    assert database.fetch_layout("replicate_group")[1:3] == ["x, L", "x, M"]


def test_a_map_column_named_assay_can_define_assays_with_their_own_controls(database):
    changes = {"layout": {"assay_columns": ["assay"]}, "assays": {"b": {"positive": "y"}}}
    rows = "DMSO,a x,a y,a DMSO,b x,b y,b"
    assert apply_wells(database, "drug,assay", rows, positive="x", **changes) == [*"aaabbb"]
    assert database.fetch_layout("assay") == [*"aaabbb"]
    roles = ["negative", "positive", "sample", "negative", "sample", "positive"]
    assert database.fetch_layout("role") == roles


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"assays": {"a": {"wells": "A1:A2"}, "b": {"wells": "A2"}}}, "both select the well A02"),
        ({"assays": {"a": {"wells": "H1:H2"}}}, r"no well in H1:H2 \(--assay a\)"),
        ({"layout": {"assay_columns": ["clone"]}}, 'no loaded well has a value in "clone"'),
    ],
)
def test_a_faulty_definition_is_refused(database, changes, message):
    with pytest.raises(InputError, match=message):
        apply_wells(database, "drug", "DMSO x", **changes)


def test_cell_lines_in_the_cell_table_are_assays_and_repeated_runs_are_replicates(tmp_path):
    rows = [
        (f"A0{number}", line, condition, run, 100 * run + cell)
        for number, (line, condition) in enumerate(
            [("L", "DMSO"), ("L", "x"), ("M", "DMSO"), ("M", "x")], 1
        )
        for run in (1, 2)
        for cell in range(2)
    ]
    lines = ["plate,well,cell_line,condition,run,signal"]
    lines += ["P1," + ",".join(map(str, row)) for row in rows]
    (tmp_path / "cells.csv").write_text("\n".join(lines))
    screen = hetdb.Screen(tmp_path / "screen.duckdb")
    screen.load(tmp_path / "cells.csv", readout="signal")
    assert sorted(screen.sql("from readouts")["readout"]) == ["signal [L]", "signal [M]"]
    groups = screen.sql(
        "select replicate_group, count(distinct plate) from layout where treatment = 'x'"
        " group by all order by all"
    )
    assert groups.values.tolist() == [["x, L", 2], ["x, M", 2]]
