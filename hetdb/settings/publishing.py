"""Settings for the report and for publishing."""

import os

from pydantic import field_validator

from hetdb.settings.section import Section


class PublishTarget(Section):
    """A file that `run` publishes to. `path` is relative to the database's directory."""

    path: str
    parquet: bool = False
    cells: bool = False


class Publishing(Section):
    """The `[publishing]` table."""

    # Whether `run` writes the report, or its path.
    report: bool | str = True
    targets: tuple[PublishTarget, ...] = ()

    @field_validator("report", mode="before")
    @classmethod
    def _convert_report_path(cls, report: object) -> object:
        return os.fspath(report) if isinstance(report, os.PathLike) else report

    @field_validator("report")
    @classmethod
    def _validate_report_suffix(cls, report: bool | str) -> bool | str:
        if isinstance(report, str) and not report.lower().endswith(".html"):
            raise ValueError("it should be true, false or a file name that ends in .html")
        return report
