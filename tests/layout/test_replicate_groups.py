import csv
import io
import random
from pathlib import Path

import duckdb

from hetdb.store.connection import open_store
from tests.store.test_released_formats import extract_fixture

CONTEXT = "replicate_context(treatment, replicate_group)"
MIGRATION_PATH = Path(__file__).parents[2] / "schema/0013_replicate_groups.sql"
BY_CELL_LINE = {"replicate_columns": ["line"]}


def format_csv(*rows):
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def read_groups(con):
    columns = "replicate_group, treatment, dose, dose_unit, plate_suffix, context"
    return con.sql(f"select {columns} from replicate_groups order by all").fetchall()


def add_timepoints(database, wells):
    for suffix in ("t0", "t1"):
        database.add_plates(f"P1 {suffix}", barcode="P1", wells=wells)
    return database


def test_the_parts_of_each_group_in_layout_are_stored(database):
    plate_map = 'well,drug,dose,line\nA1,"a, b @ c",100 nM,HeLa\nA2,empty,,HeLa'
    add_timepoints(database, "A1").apply_maps(plate_map, layout=BY_CELL_LINE)
    assert read_groups(database.con) == [
        ("a, b @ c at 0.1 µM, HeLa, t0", "a, b @ c", 0.1, "µM", "t0", "HeLa, t0"),
        ("a, b @ c at 0.1 µM, HeLa, t1", "a, b @ c", 0.1, "µM", "t1", "HeLa, t1"),
    ]
    database.apply_maps("well,drug\nA1,d")
    assert [group[0] for group in read_groups(database.con)] == ["d, t0", "d, t1"]


def test_a_comma_in_a_unit_is_not_a_context(database):
    database.add_plates("P1", wells="A1").apply_maps('well,drug,dose,unit\nA1,a,1,"x, final"')
    assert database.fetch_layout(f"replicate_group, {CONTEXT}") == [("a at 1 x, final", "")]


def test_a_comma_in_a_sample_name_is_not_a_context(database):
    database.add_plates("P1", wells=["donor 1, left"]).apply_maps(
        'Sample,role\n"donor 1, left",negative'
    )
    assert database.fetch_layout(CONTEXT) == [""]


def test_wells_whose_group_names_would_collide_are_not_replicates(database):
    plate_map = 'well,drug,line\nA1,a,"b, c"\nA2,"a, b",c\nA3,a,"b, c"'
    database.add_plates("P1", wells="A1:A3").apply_maps(plate_map, layout=BY_CELL_LINE)
    assert database.fetch_layout(f"replicate_group, {CONTEXT}") == [
        ("a, b, c", "b, c"),
        ("a, b, c (2)", "c"),
        ("a, b, c", "b, c"),
    ]


def test_groups_and_contexts_correspond_one_to_one_to_their_parts(database):
    rng = random.Random(0)
    texts = ["a", "a, a", "a, a, a", "a at 1", "a @ 1", "a, a (2)", "a, t0"]
    wells = [f"{row}{column:02}" for row in "ABCDEFGHIJKLMNOP" for column in range(1, 25)]
    rows = [(well, *rng.choices(texts, k=3), rng.choice(["", "1"])) for well in wells]
    add_timepoints(database, wells).add_plates("P2", wells=wells).apply_maps(
        format_csv(("well", "drug", "line", "donor", "dose"), *rows),
        layout={"replicate_columns": ["line", "donor"]},
    )
    for label, parts in [
        ("replicate_group", "treatment, dose, line, donor, plate"),
        (CONTEXT, "line, donor, plate"),
    ]:
        pairs = set(database.fetch_layout(f"{label}, ({parts})"))
        assert len(dict(pairs)) == len({parts for _, parts in pairs}) == len(pairs) > 100


def test_a_map_column_may_have_the_name_of_a_part(database):
    database.add_plates("P1", wells="A1").apply_maps("well,drug,context,plate_suffix\nA1,a,x,y")
    assert database.fetch_layout(f"context, plate_suffix, {CONTEXT}") == [("x", "y", "")]


def test_format_12_gets_its_groups_when_read_and_when_migrated(database):
    plate_map = 'well,drug,dose,line\nA1,"a, b",1 µM,HeLa\nA2,c,,U2OS\nA3,,,HeLa'
    add_timepoints(database, "A1:A3").apply_maps(plate_map, layout=BY_CELL_LINE)
    expected_groups, expected_contexts = read_groups(database.con), database.fetch_layout(CONTEXT)
    assert len(expected_groups) == 6
    database.con.execute(
        "drop table replicate_groups; delete from schema_version where version = 13"
    )
    database.con.close()
    path = database.directory / "screen.duckdb"
    with open_store(path, read_only=True) as database.con:
        assert read_groups(database.con) == expected_groups
        assert database.fetch_layout(CONTEXT) == expected_contexts
    # The later migrations, which add columns to the table, cannot be applied to this file again.
    with duckdb.connect(path) as database.con:
        database.con.execute("set search_path = 'main,internal'")
        database.con.execute(MIGRATION_PATH.read_text(encoding="utf-8"))
        assert read_groups(database.con) == expected_groups
        assert database.fetch_layout(CONTEXT) == expected_contexts


def test_the_released_database_gets_a_row_for_each_group(tmp_path):
    with open_store(extract_fixture("screen", tmp_path)) as con:
        expected = con.sql("""
            select distinct replicate_group, treatment, dose, dose_unit, '', '' from layout
            where replicate_group is not null and treatment is not null order by all
        """).fetchall()
        assert expected
        assert [group for group in read_groups(con) if group[1]] == expected
