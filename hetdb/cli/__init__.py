"""The command line. Each command parses, calls one method of `Screen`, and prints."""

import gc
import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence

import click

from hetdb import __version__
from hetdb.cli import (
    browsing,
    cell_metrics,
    exporting,
    findings,
    loading,
    metabolic_imaging,
    outputs,
    planning,
    profiling,
    qc,
    queries,
    reviews,
    subpopulations,
)
from hetdb.cli.printing import StderrLogHandler, replace_control_characters
from hetdb.errors import HetdbError
from hetdb.progress import log

EXIT_RUNTIME_ERROR = 3

_COMMAND_MODULES = (
    *(qc, loading, queries, reviews, outputs, exporting, browsing),
    *(findings, subpopulations, planning, metabolic_imaging, cell_metrics, profiling),
)


class _OrderedGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_OrderedGroup,
    commands=[command for module in _COMMAND_MODULES for command in module.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def hetdb() -> None:
    """Check the plates of a cell-based screen by their cells, and query the result in SQL.

    \b
    Try:  hetdb demo
    Then: hetdb run screen.duckdb exports/ --layout platemap.csv --readout "Mean Intensity"

    Exit status: 0 done, 1 a plate failed QC, 2 bad input or usage, 3 could not run.
    """


def program() -> int:
    """The process entry point: set the encoding, tune garbage collection, and run `main`."""
    # hetdb multiplies no large matrices, and OpenBLAS's idle threads spin on DuckDB's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        # Redirected output on Windows is cp1252 by default, which has no Z′.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    # Collecting while the libraries are imported, and again at exit, takes time and frees little.
    gc.set_threshold(200_000, 10, 10)
    exit_status = main()
    gc.freeze()
    return exit_status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status, which is 1 only for a failed plate."""
    handler, previous_level = StderrLogHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return _invoke_command(list(sys.argv[1:] if arguments is None else arguments))
    except click.exceptions.Exit as exit_request:
        return exit_request.exit_code
    except click.ClickException as error:
        error.show()
        return 2
    except BrokenPipeError:  # The reader closed the pipe, as `head` does; skip the final flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_RUNTIME_ERROR
    except (HetdbError, OSError, MemoryError, KeyboardInterrupt, click.Abort) as error:
        lines = (str(error) or type(error).__name__).splitlines()
        click.echo("error: " + "\n       ".join(map(replace_control_characters, lines)), err=True)
        return getattr(error, "exit_status", EXIT_RUNTIME_ERROR)
    except Exception:
        traceback.print_exc()
        click.echo("error: this is a bug in hetdb. The stored data is intact.", err=True)
        return EXIT_RUNTIME_ERROR
    finally:
        log.removeHandler(handler)
        log.setLevel(previous_level)


def _invoke_command(arguments: list[str]) -> int:
    """Invoke the command without Click's error handling, whose exit status 1 is reserved here."""
    if "_HETDB_COMPLETE" in os.environ:
        hetdb.main(arguments, "hetdb")
    with hetdb.make_context("hetdb", arguments) as context:
        return int(hetdb.invoke(context) or 0)
