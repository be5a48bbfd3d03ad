"""The interactive SQL prompt."""

import shutil
import textwrap
from pathlib import Path

import click
import duckdb
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import FileHistory

from hetdb.cli.printing import print_line
from hetdb.cli.tables import print_relation
from hetdb.errors import InputError
from hetdb.jobs.queries import list_sql_functions, strip_final_semicolon, translate_query_errors
from hetdb.store.statements import Connection, fetch_column

_HELP_TEXT = "End a query with ;   Lists: .functions .tables   Tab completes   Ctrl-D exits"
_EXIT_COMMANDS = ("quit", "exit", "quit;", "exit;")
_RELATIONS_QUERY = """
    select table_name, table_comment from information_schema.tables
    where table_catalog = current_database() and table_schema = 'main' order by table_name
"""
_IDENTIFIERS_QUERY = """
    select distinct unnest([table_name, column_name]) from duckdb_columns()
    where database_name = current_database()
"""


def run_sql_prompt(con: Connection) -> None:
    """Read and run statements until the user exits."""
    app_directory = Path(click.get_app_dir("hetdb"))
    app_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    listings = {
        ".functions": list_sql_functions(con),
        ".tables": con.execute(_RELATIONS_QUERY).fetchall(),
    }
    function_names = [signature.partition("(")[0] for signature, _ in listings[".functions"]]
    session: PromptSession[str] = PromptSession(
        history=FileHistory(app_directory / "sql-history"),
        completer=WordCompleter(
            sorted({*function_names, *fetch_column(con, _IDENTIFIERS_QUERY)}), ignore_case=True
        ),
        complete_while_typing=False,
    )
    terminal_width = shutil.get_terminal_size().columns
    for line in textwrap.wrap("Functions: " + ", ".join(function_names), terminal_width):
        print_line(line)
    print_line(_HELP_TEXT)
    statement = ""
    while True:
        try:
            line = session.prompt("   ... " if statement else "hetdb> ").strip()
            if line in (".quit", ".exit") or (not statement and line in _EXIT_COMMANDS):
                return
            if line.startswith(".") and not statement:
                for name, description in listings.get(line, [(_HELP_TEXT, "")]):
                    print_line(f"{name}  {description or ''}")
                continue
            statement = f"{statement}\n{line}".strip()
            if (query := strip_final_semicolon(statement)) != statement:
                statement = ""
                _execute_and_print(con, query)
        except KeyboardInterrupt:
            statement = ""
        except EOFError:
            return


def _execute_and_print(con: Connection, query: str) -> None:
    try:
        with translate_query_errors():
            if (rows := con.sql(query)) is not None:
                print_relation(rows)
    except (InputError, duckdb.Error, RuntimeError) as error:  # Ctrl-C is a RuntimeError.
        click.echo(f"error: {error}", err=True)
