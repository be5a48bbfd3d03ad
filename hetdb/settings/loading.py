"""Settings for reading cell files."""

from typing import Literal

from pydantic import Field

from hetdb.settings.section import Section


class Loading(Section):
    """The `[loading]` table. docs/loading.md says what each key does."""

    plate_column: str | None = None
    well_columns: list[str] = Field(default_factory=list)
    plate_format: Literal[6, 12, 24, 48, 96, 384, 1536, 3456] | None = None
    features: list[str] = Field(default_factory=list)
    objects: str | None = None
    pool: list[str] = Field(default_factory=list)
    settle_seconds: float = Field(default=3, ge=0)
