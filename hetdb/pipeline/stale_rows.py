"""Withdraws stale rows from the stages' tables, so that no SQL client reads them as current.

The rows move to the schema `stale`, because many prove to be valid: a new plate makes the automatic
reference stale, and with it every plate's metrics, but the same reference is usually chosen again.
All functions run in the caller's transaction.
"""

from collections.abc import Collection, Mapping, Sequence

from hetdb.pipeline.fingerprints import SCREEN_WIDE_KEY, WITHDRAWN_PREFIX, Fingerprints
from hetdb.pipeline.stage import Stage
from hetdb.settings import Settings
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_scalar,
    quote_identifier,
    quote_relation,
    read_column_types,
)

_KEY_CONDITION = "plate in (select unnest($keys::varchar[]))"
_WITHDRAWN_TABLES_SQL = """
    select 'stale.' || table_name from duckdb_tables()
    where schema_name = 'stale' and database_name = current_database()
"""


def withdraw_stale_rows(
    con: Connection,
    settings: Settings,
    stages: Sequence[Stage],
    unknown_stages: Sequence[Stage],
    current_stages: Collection[Stage] = (),
) -> None:
    """Withdraw the stale rows of `stages`, and restore withdrawn rows that are current again.

    `unknown_stages` are those of missing or edited plugins. Their fingerprints cannot be computed,
    so all of their rows are withdrawn if any other row is. `run_stages` restores the current ones.
    `current_stages` are skipped.
    """
    names = [prefix + stage.name for stage in stages for prefix in ("", WITHDRAWN_PREFIX)]
    if not fetch_scalar(
        con, "select count(*) from stage_runs where list_contains(?, stage)", names
    ):
        return
    fingerprints = Fingerprints(con, settings, stages)
    valid_keys = _read_valid_keys(con)
    has_stale_rows = False
    for stage in stages:
        if stage in current_stages:
            continue
        stored, withdrawn = fingerprints.get_stored(stage), fingerprints.get_withdrawn(stage)
        expected = fingerprints.compute_expected(stage) if stored or withdrawn else {}
        stale_keys = {key for key, digest in stored.items() if expected.get(key) != digest}
        has_stale_rows |= bool(stale_keys)
        _withdraw_rows(con, stage, stale_keys, valid_keys)
        _restore_rows(con, stage, _find_matching_keys(withdrawn, expected))
    if has_stale_rows and unknown_stages:
        withdraw_all_rows(con, settings, unknown_stages)


def withdraw_all_rows(con: Connection, settings: Settings, stages: Sequence[Stage]) -> None:
    """Withdraw every row of `stages`, whatever its fingerprint."""
    fingerprints, valid_keys = Fingerprints(con, settings, stages), _read_valid_keys(con)
    for stage in stages:
        _withdraw_rows(con, stage, set(fingerprints.get_stored(stage)), valid_keys)


def resolve_withdrawn_rows(
    con: Connection, stage: Stage, withdrawn: Mapping[str, str], expected: Mapping[str, str]
) -> dict[str, str]:
    """Restore the `withdrawn` rows that are current and drop the rest; return those restored."""
    keys = _find_matching_keys(withdrawn, expected)
    _restore_rows(con, stage, keys)
    for table in stage.output_tables:
        con.execute(f"drop table if exists {quote_relation(_get_withdrawn_table(table))}")
    con.execute("delete from stage_runs where stage = ?", [WITHDRAWN_PREFIX + stage.name])
    return {key: expected[key] for key in keys}


def delete_stage_rows(con: Connection, stage: Stage, keys: Collection[str]) -> None:
    """Delete the rows and fingerprints of `stage` for the plates `keys`, or `SCREEN_WIDE_KEY`."""
    for table in stage.output_tables:
        _execute_for_keys(con, f"delete from {quote_relation(table)}", keys)
    con.execute(
        f"delete from stage_runs where stage = $stage and {_KEY_CONDITION}",
        {"stage": stage.name, "keys": list(keys)},
    )


def _read_valid_keys(con: Connection) -> set[str]:
    return {SCREEN_WIDE_KEY, *fetch_column(con, "select plate from plates")}


def _find_matching_keys(withdrawn: Mapping[str, str], expected: Mapping[str, str]) -> list[str]:
    return [key for key, digest in withdrawn.items() if expected.get(key) == digest]


def _withdraw_rows(con: Connection, stage: Stage, keys: set[str], valid_keys: set[str]) -> None:
    """Move the rows of `keys` to the schema `stale`; delete those that are not in `valid_keys`."""
    if retained_keys := keys & valid_keys:
        con.execute("create schema if not exists stale")
        existing_tables = fetch_column(con, _WITHDRAWN_TABLES_SQL)
        for table in stage.output_tables:
            target = _get_withdrawn_table(table)
            # A union, unlike an insert, accepts earlier rows from before a migration.
            earlier_rows = f"from {quote_relation(target)} union all by name "
            _execute_for_keys(
                con,
                f"create or replace table {quote_relation(target)} as "
                f"{earlier_rows * (target in existing_tables)}from {quote_relation(table)}",
                retained_keys,
            )
        _rename_stage_runs(con, stage.name, WITHDRAWN_PREFIX + stage.name, retained_keys)
    if keys:
        delete_stage_rows(con, stage, keys)


def _restore_rows(con: Connection, stage: Stage, keys: Collection[str]) -> None:
    if not keys:
        return
    for table in stage.output_tables:
        source = _get_withdrawn_table(table)
        names = read_column_types(con, source).keys() & read_column_types(con, table).keys()
        _execute_for_keys(
            con,
            f"insert into {quote_relation(table)} by name "
            f"select {', '.join(map(quote_identifier, names))} from {quote_relation(source)}",
            keys,
        )
        _execute_for_keys(con, f"delete from {quote_relation(source)}", keys)
    _rename_stage_runs(con, WITHDRAWN_PREFIX + stage.name, stage.name, keys)


def _execute_for_keys(con: Connection, statement: str, keys: Collection[str]) -> None:
    """Run `statement`, restricted to the plates `keys` unless they are `SCREEN_WIDE_KEY`."""
    if SCREEN_WIDE_KEY in keys:
        con.execute(statement)
    else:
        con.execute(f"{statement} where {_KEY_CONDITION}", {"keys": list(keys)})


def _rename_stage_runs(con: Connection, name: str, new_name: str, keys: Collection[str]) -> None:
    con.execute(
        f"update stage_runs set stage = $new_name where stage = $name and {_KEY_CONDITION}",
        {"name": name, "new_name": new_name, "keys": list(keys)},
    )


def _get_withdrawn_table(table: str) -> str:
    return f"stale.withdrawn_{table.replace('.', '_')}"
