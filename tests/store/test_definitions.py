from hetdb.store.definitions import Definition, bind_stored_prefix, sort_by_dependency


def test_comment_markers_in_quotes_start_no_comment():
    sql = """select 'use --dose' as "a--b" -- it's a comment\nfrom /* it's 'x */ wells"""
    code = Definition("views", "example", sql).code
    assert " ".join(code.split()) == """select 'use --dose' as "a--b" from wells"""


def test_the_stored_prefix_is_not_bound_in_quotes_or_comments():
    sql = "-- it's stored.\nselect 'not stored.' from stored.wells, stored.stage_runs"
    assert bind_stored_prefix(sql, "db") == (
        "-- it's stored.\nselect 'not stored.' from db.main.wells, db.internal.stage_runs"
    )


def test_a_column_named_like_a_view_is_not_a_dependency():
    definitions = [
        Definition("views", "totals", 'SELECT "twice"(x) FROM (main.parts JOIN wells)'),
        Definition("views", "parts", "select 1 as totals, 2 as twice"),
        Definition("macros", "twice", "create macro twice(x) as (select 2 * x from parts)"),
    ]
    ordered = sort_by_dependency({definition.name: definition for definition in definitions})
    assert [definition.name for definition in ordered] == ["parts", "twice", "totals"]
