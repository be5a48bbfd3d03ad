"""The command that runs SQL."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from hetdb.cli.common import define_screen_command
from hetdb.cli.tables import print_relation

if TYPE_CHECKING:
    from hetdb.screen import Screen


@define_screen_command()
@click.argument("query", required=False)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "json", "parquet", "xlsx"]),
    help="By default a table, or what --output's name says.",
)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write the rows to a file.")
@click.option("--write", is_flag=True, help="Allow statements that change DB.")
def sql(
    screen: Screen,
    query: str | None = None,
    output_format: Literal["table", "csv", "json", "parquet", "xlsx"] | None = None,
    output: Path | None = None,
    write: bool = False,
) -> None:
    """Run a query, from QUERY or standard input; with neither, open a prompt.

    \b
    hetdb sql screen.duckdb "select * from plate_status"
    hetdb sql screen.duckdb "select * from well_metrics" -o wells.xlsx
    """
    from hetdb.jobs.queries import strip_final_semicolon, translate_query_errors
    from hetdb.publishing.export import write_rows

    if query is None and sys.stdin.isatty():
        from hetdb.cli.sql_prompt import run_sql_prompt

        with screen.session(write=write) as con:
            return run_sql_prompt(con)
    query = query or sys.stdin.buffer.read().decode(errors="surrogateescape")
    if output:
        if output_format == "table":
            raise click.UsageError("--format table cannot be written to a file: omit --output.")
        screen.export(query, output, output_format)
        return None
    if output_format in ("parquet", "xlsx"):
        raise click.UsageError(
            f"--format {output_format} needs a file: add --output rows.{output_format}"
        )
    with screen.session(write=write, query=query) as con, translate_query_errors():
        if (rows := con.sql(strip_final_semicolon(query))) is None:
            return None
        if output_format in (None, "table"):
            return print_relation(rows)
        return write_rows(rows, output_format, sys.stdout.buffer)


COMMANDS = [sql]
