"""Writes result lines to standard output, and log lines to standard error."""

import logging
import re
import sys

import click

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def replace_control_characters(text: object) -> str:
    """Replace control characters with spaces, so that users' text cannot send terminal escapes."""
    return _CONTROL_CHARACTERS.sub(" ", str(text))


class StderrLogHandler(logging.Handler):
    """Writes the library's log to standard error, leaving standard output to the results."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        lines = map(replace_control_characters, record.getMessage().splitlines())
        print(prefix + "\n".join(lines), file=sys.stderr)


def print_line(text: object = "") -> None:
    """Print one line of a result."""
    click.echo(replace_control_characters(text))
