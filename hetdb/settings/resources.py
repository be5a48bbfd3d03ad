"""Settings for how much of the machine, or of a cluster, hetdb uses."""

from pydantic import Field

from hetdb.settings.section import Section


class Resources(Section):
    """The `[resources]` table."""

    # By default, the cores that the machine or its container allows.
    threads: int | None = Field(None, ge=1, le=1024)
    # For DuckDB's cache and working memory, as in "4GB".
    memory: str | None = Field(None, pattern=r"^(?i)\d+(\.\d+)? ?[MGT]i?B$")
