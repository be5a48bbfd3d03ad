"""The options that control how cell files are read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """`--plate`, and the `[loading]` settings that affect which cells are read from a file."""

    plate: str | None = None
    plate_column: str | None = None
    well_columns: tuple[str, ...] = ()
    plate_format: int | None = None
    features: tuple[str, ...] = ()
    objects: str | None = None
    pool: tuple[str, ...] = ()
