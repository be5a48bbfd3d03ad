import duckdb

from hetdb.store import comments

MIGRATION = """
-- One row per example.
create table examples (
    first_column integer  -- From create table.
);

alter table examples add column lot varchar default 'none';  -- The reagent's lot; any text.
alter table examples
add column "order" double;  -- On a second line.
alter table examples add column dose double;
alter table examples add column undescribed integer;
-- On the line
-- above.
alter table examples add column above integer;
"""


def test_a_plate_column_does_not_inherit_the_comment_of_stage_runs():
    migration = "-- One row per plate.\ncreate table examples (\n    plate varchar\n);"
    with duckdb.connect() as con:
        con.execute(migration)
        comments.write_table_comments(con, migration)
        query = "select comment from duckdb_columns() where table_name = 'examples'"
        assert con.sql(query).fetchall() == [("The plate's name or barcode.",)]


def test_added_columns_get_their_comment_or_inherit_one():
    with duckdb.connect() as con:
        con.execute(MIGRATION)
        comments.write_table_comments(con, MIGRATION)
        query = "select column_name, comment from duckdb_columns() where table_name = 'examples'"
        assert dict(con.sql(query).fetchall()) == {
            "first_column": "From create table.",
            "lot": "The reagent's lot; any text.",
            "order": "On a second line.",
            "dose": "The treatment's dose.",
            "undescribed": None,
            "above": "On the line above.",
        }


def test_a_view_inherits_the_comment_of_an_added_column(monkeypatch, tmp_path):
    (tmp_path / "0001_examples.sql").write_text(MIGRATION)
    monkeypatch.setattr(comments, "get_resource_directory", lambda _: tmp_path)
    uncached = comments._read_default_column_comments.__wrapped__
    monkeypatch.setattr(comments, "_read_default_column_comments", uncached)
    with duckdb.connect() as con:
        con.execute("create view lots as select 'a' as lot")
        comments.write_relation_comments(con, "view", "lots", "One row.", ["lot"], {})
        query = "select comment from duckdb_columns() where table_name = 'lots'"
        assert con.sql(query).fetchall() == [("The reagent's lot; any text.",)]
