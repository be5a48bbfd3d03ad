"""Settings for one assay, and the `--assay` option."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import Field

from hetdb.errors import InputError
from hetdb.settings.qc import Qc

# The value of `layout.assay_columns` that turns assays off.
NO_ASSAYS = ("",)


class Assay(Qc):
    """An `[assays.NAME]` table: overrides for the assays that have NAME as their name or a part."""

    # A selector, as for the controls, that defines the assay.
    wells: str | None = Field(None, min_length=1)
    # Overrides for single readouts in this assay, by measurement.
    readouts: dict[str, Qc] = Field(default_factory=dict)


def define_assay_wells(
    tables: Mapping[str, Mapping[str, Any]], specifications: Iterable[str]
) -> dict[str, dict[str, Any]]:
    """Return the `assays` setting `tables`, with only the wells of the NAME=WELLS texts given."""
    selectors: dict[str, list[str]] = {}
    for text in specifications:
        name, _, selector = map(str.strip, text.partition("="))
        if not (name and selector):
            raise InputError(f'"{text}" (--assay) is not NAME=WELLS, as in HeLa=A01:D12.')
        selectors.setdefault(name, []).append(selector)
    result = {
        name: {key: value for key, value in table.items() if key != "wells"}
        for name, table in tables.items()
    }
    for name, parts in selectors.items():
        result.setdefault(name, {})["wells"] = ",".join(parts)
    return {name: table for name, table in result.items() if table}
