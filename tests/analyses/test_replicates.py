import duckdb

from hetdb.store.query_rewriting import unqualify_names


def test_unqualify_names_changes_relations_and_macros_but_not_literals_or_columns():
    with duckdb.connect() as con:
        con.execute("create macro double_value(x) as 2 * x")
        query = """
            select stored.double_value(live.x), 'stored.a -- live.b', y
            from stored.a as live, live.b
        """
        unqualified = unqualify_names(con, query)
        rows = con.sql(f"with a(x) as (select 1), b(y) as (select 5) from ({unqualified})")
        assert rows.fetchall() == [(2, "stored.a -- live.b", 5)]
