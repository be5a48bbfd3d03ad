"""Reads and writes the `settings` table."""

import json

from hetdb.settings import Settings, unflatten_settings, validate_settings
from hetdb.store.statements import Connection, insert_records


def read_settings(con: Connection) -> Settings:
    """Return the settings that the database stores."""
    stored = con.execute("select name, value from settings where not is_default").fetchall()
    return validate_settings(
        unflatten_settings({name: json.loads(value) for name, value in stored})
    )


def write_settings(con: Connection, settings: Settings) -> None:
    """Replace the stored settings. `hetdb.jobs.configuration` applies their effects."""
    con.execute("delete from settings")
    rows = (
        {
            "name": name,
            "value": json.dumps(value, ensure_ascii=False),
            "is_default": not is_set,
            "shapes_verdicts": affects_verdicts,
        }
        for name, value, is_set, affects_verdicts in settings.iterate_entries()
    )
    insert_records(con, "settings", rows)
