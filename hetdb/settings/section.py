"""The base class of every table of settings."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A table of the TOML file."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    # Whether a change makes every plate unchecked until it is validated again.
    shapes_verdicts: ClassVar[bool] = False
