"""Settings for unattended validation."""

from pathlib import Path
from typing import Literal

from pydantic import field_validator

from hetdb.settings.section import Section


class Validation(Section):
    """The `[validation]` table. Addresses and secrets come only from the environment."""

    suites: tuple[Path, ...] = ()
    notify: tuple[Literal["slack", "teams", "email"], ...] = ()

    @field_validator("suites", mode="before")
    @classmethod
    def _make_paths_absolute(cls, value: object) -> object:
        """Store absolute paths, because a scheduled run has a different working directory."""
        paths = [value] if isinstance(value, str | Path) else value
        if not isinstance(paths, list | tuple):
            return value
        return [Path(path).absolute() if isinstance(path, str | Path) else path for path in paths]
