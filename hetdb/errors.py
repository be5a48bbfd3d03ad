"""hetdb's exception classes, and helpers that format their messages."""

import difflib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any


class HetdbError(Exception):
    """An error whose message is complete without a traceback."""

    exit_status = 3


class InputError(HetdbError, ValueError):
    """The user's files, arguments or settings are invalid."""

    exit_status = 2


class UnavailableError(HetdbError):
    """The job could not run: a locked file, a full disk, an unreachable scheduler."""


class DatabaseLockedError(UnavailableError):
    """Another process has locked the database at `path`. `holder` names that process."""

    def __init__(self, path: Path, holder: str) -> None:
        super().__init__(path, holder)
        self.path, self.holder = path, holder

    def __str__(self) -> str:
        return f"{self.path} is held by {self.holder}. Close it there, or wait longer (--wait)."


class PartialResultError(HetdbError):
    """A job completed only in part. `result` is the table that it would have returned."""

    def __init__(self, messages: Sequence[str], result: Any) -> None:
        super().__init__("\n".join(messages))
        self.result = result


class PartialLoadError(PartialResultError, InputError):
    """Some plates could not be loaded. `result` covers the others."""


class OutputError(PartialResultError, UnavailableError):
    """The plates were validated, but an output was not written. `result` is the verdicts."""


def find_closest_matches(name: str, choices: Iterable[str], max_count: int = 5) -> list[str]:
    """Return up to `max_count` choices: those that contain `name`, then by similarity to it."""
    folded_name = name.casefold()

    def score_similarity(choice: str) -> tuple[bool, float]:
        folded_choice = choice.casefold()
        similarity = difflib.SequenceMatcher(None, folded_name, folded_choice).ratio()
        return folded_name in folded_choice, similarity

    return sorted(sorted(set(choices)), key=score_similarity, reverse=True)[:max_count]


def format_suggestions(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that lists the `choices` most similar to the unknown `name`."""
    matches = find_closest_matches(name, choices)
    if not matches:
        return "There are none to choose from."
    return "Nearest: " + ", ".join(f'"{choice}"' for choice in matches) + "."


def format_list(names: Iterable[str], max_count: int = 8) -> str:
    """Join the first `max_count` names with commas, and append the count of the others."""
    all_names = list(names)
    suffix = f" and {len(all_names) - max_count:,} more" if len(all_names) > max_count else ""
    return ", ".join(all_names[:max_count]) + suffix


def format_count(count: int, noun: str) -> str:
    """Return "1 plate" or "1,170 plates"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
