"""Builds Click options from the keywords that `hetdb.keywords` declares."""

import os
from collections.abc import Iterable
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import click

from hetdb.cli.common import Decorator, combine_options
from hetdb.keywords import AnalysisKeywords, Flag, list_keywords, list_union_members


def add_flags(*groups: type) -> Decorator:
    """Return a decorator that adds an option for each `Flag` of the TypedDicts in `groups`."""
    return combine_options(
        *(
            _build_option(name, annotation, keyword)
            for group in groups
            for name, (annotation, keyword) in list_keywords(group).items()
            if isinstance(keyword, Flag)
        )
    )


def _build_option(name: str, annotation: Any, flag: Flag) -> Decorator:
    """Return the option for one keyword. It has no default, so that the stored setting applies."""
    members = [member for member in list_union_members(annotation) if member is not NoneType]
    scalar_types = [member for member in members if get_origin(member) is not Iterable]
    is_repeatable = len(scalar_types) < len(members)
    help_text = flag.description + (" Repeatable." if is_repeatable else "")
    if flag.default is not None:
        help_text += f"  [default: {flag.default}]"
    declaration = "--" + name.replace("_", "-")
    if scalar_types == [bool]:
        if NoneType in list_union_members(annotation):  # A setting, which can be switched off.
            declaration += f"/--no-{declaration.removeprefix('--')}"
            return click.option(declaration, default=None, help=help_text)
        return click.option(declaration, is_flag=True, help=help_text)
    return click.option(
        declaration,
        type=_choose_click_type(scalar_types, flag),
        multiple=is_repeatable,
        metavar=flag.metavar,
        help=help_text,
    )


def _choose_click_type(scalar_types: list[Any], flag: Flag) -> Any:
    """Return `str` for a union such as `float | Literal["auto"]`, which `Screen` converts."""
    origins = {get_origin(scalar_type) for scalar_type in scalar_types}
    if os.PathLike in origins:
        return click.Path(exists=flag.must_exist)
    if origins == {Literal}:
        return click.Choice([choice for literal in scalar_types for choice in get_args(literal)])
    return scalar_types[0] if len(scalar_types) == 1 else str


analysis_flags = add_flags(AnalysisKeywords)
