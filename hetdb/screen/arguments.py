"""Checks the arguments of `Screen`'s methods against their annotations, and documents them."""

import functools
import inspect
import operator
import os
import reprlib
import textwrap
import unicodedata
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter
from types import NoneType
from typing import Annotated, Any, Literal, Unpack, get_args, get_origin

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from hetdb.errors import InputError, format_suggestions
from hetdb.keywords import (
    UNCHANGED,
    ArrowTable,
    Keyword,
    QcKeywords,
    Unchanged,
    list_keywords,
    list_union_members,
)
from hetdb.settings import list_setting_names
from hetdb.settings.options import is_setting_name

_TYPE_DESCRIPTIONS: dict[Any, str] = {
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "True or False",
    tuple: "a pair of numbers",
    os.PathLike: "a path",
    Mapping: "a dictionary",
    ArrowTable: "a pandas or Arrow table",
    NoneType: "None",
}
_SETTINGS_NOTE = """

A keyword that is a setting is stored for later calls, and None restores its default. Any other
setting can be given by its full name, as in `**{"checks.min_ssmd": 2}`."""
# The parameters that name plates, wells, treatments, assays or columns, unlike paths and SQL.
_LABEL_PARAMETERS = frozenset(
    {"plate", "plates", "well", "wells", "exclude", "include", "reference", "negative", "positive"}
    | {"treatment", "assay", "assays", "readout", "metric", "metrics", "features"}
)


class MethodSignature:
    """A method's parameters, with `**options: Unpack[...]` expanded to the keywords it declares."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.name = method.__name__.replace("__init__", "Screen")
        self.declared = inspect.signature(method, annotation_format=Format.FORWARDREF)
        self.shared_keywords: dict[str, tuple[Any, Keyword]] = {}
        parameters = list(self.declared.parameters.values())
        if parameters and get_origin(parameters[-1].annotation) is Unpack:
            self.shared_keywords = list_keywords(*get_args(parameters.pop().annotation))
        parameters += [
            Parameter(name, Parameter.KEYWORD_ONLY, default=UNCHANGED, annotation=annotation)
            for name, (annotation, _) in self.shared_keywords.items()
        ]
        self.expanded = self.declared.replace(parameters=parameters)
        self.accepts_settings = QcKeywords.__optional_keys__ <= self.shared_keywords.keys()

    def bind_arguments(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> inspect.BoundArguments:
        """Return a call's arguments, converted to their types; raise `InputError` for a bad one."""
        kwargs = {name: value for name, value in kwargs.items() if value is not UNCHANGED}
        for name in kwargs:
            self._check_keyword(name)
        try:
            bound = self.declared.bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(f"{self.name}: {error}.") from None
        for name, value in bound.arguments.items():
            match self.declared.parameters[name].kind:
                case Parameter.VAR_POSITIONAL:
                    value = tuple(self._convert_argument(name, item) for item in value)
                case Parameter.VAR_KEYWORD:
                    value = {key: self._convert_argument(key, item) for key, item in value.items()}
                case _:
                    value = self._convert_argument(name, value)
            bound.arguments[name] = value
        return bound

    def format_shared_keywords(self) -> str:
        """Return the docstring section that describes the keywords of `**options`."""
        if not self.shared_keywords:
            return ""
        lines = ["\nKeyword Args:"]
        for name, (_, keyword) in self.shared_keywords.items():
            default = "" if keyword.default is None else f" Default: {keyword.default}."
            text = f"{name}: {keyword.description}{default}"
            lines.append(textwrap.fill(text, 96, initial_indent=" " * 4, subsequent_indent=" " * 8))
        return "\n".join(lines) + (_SETTINGS_NOTE if self.accepts_settings else "")

    def _check_keyword(self, name: str) -> None:
        parameters = self.expanded.parameters.values()
        if any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters):
            return  # The job checks an open `**options`, such as a plot's.
        valid_names = [
            parameter.name
            for parameter in parameters
            if parameter.kind is not Parameter.VAR_POSITIONAL
            and parameter.annotation is not Parameter.empty
        ]
        if name in valid_names or (self.accepts_settings and is_setting_name(name)):
            return
        cause = f"there is no such option of {self.name}"
        if self.accepts_settings:
            cause = f"there is no such setting, and no such option of {self.name}"
            valid_names += list_setting_names()
        raise InputError(f"{name}: {cause}. {format_suggestions(name, valid_names)}")

    def _convert_argument(self, name: str, value: Any) -> Any:
        if name in _LABEL_PARAMETERS:
            value = _normalize_labels(value)
        parameter = self.expanded.parameters.get(name)
        if parameter is None or parameter.annotation in (Parameter.empty, Any, object):
            return value
        validator = TypeAdapter(
            _to_pydantic_type(parameter.annotation), config=ConfigDict(arbitrary_types_allowed=True)
        )
        try:
            return validator.validate_python(value)
        except ValidationError:
            expected = _describe_type(parameter.annotation)
            raise InputError(f"{name} = {reprlib.repr(value)}: it must be {expected}.") from None


def check_arguments[Class: type](cls: Class) -> Class:
    """Make a class's constructor and public methods check their arguments before they run.

    `inspect.signature` and `help` then show every keyword of `**options: Unpack[...]`.
    """
    for name, member in list(vars(cls).items()):
        if name == "__init__" or not name.startswith("_"):
            if isinstance(member, classmethod | staticmethod):
                setattr(cls, name, type(member)(_wrap_method(member.__func__)))
            elif inspect.isfunction(member):
                setattr(cls, name, _wrap_method(member))
    return cls


def _wrap_method(method: Callable[..., Any]) -> Callable[..., Any]:
    signature = MethodSignature(method)

    @functools.wraps(method)
    def call_method(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind_arguments(args, kwargs)
        return method(*bound.args, **bound.kwargs)

    call_method.__signature__ = signature.expanded  # type: ignore[attr-defined]
    call_method.__doc__ = (method.__doc__ or "") + signature.format_shared_keywords()
    return call_method


def _to_pydantic_type(annotation: Any) -> Any:
    """Return the type to validate with, where pydantic's reading of `annotation` does not suit."""

    def convert_member(member: Any) -> Any:
        if get_origin(member) in (Iterable, Sequence):  # `list` accepts arrays, and is not lazy.
            return list[_to_pydantic_type(*get_args(member))]  # type: ignore[misc]
        if get_origin(member) is os.PathLike:  # pydantic would return a `PurePath`.
            return Annotated[str, BeforeValidator(_convert_path)]
        if member in (int, float):
            return Annotated[member, BeforeValidator(_reject_boolean)]
        return member

    return functools.reduce(operator.or_, map(convert_member, list_union_members(annotation)))


def _normalize_labels(value: Any) -> Any:
    """Return `value` with its text in Unicode's composed form, in which labels are stored."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    if isinstance(value, dict):
        return {_normalize_labels(key): _normalize_labels(item) for key, item in value.items()}
    return list(map(_normalize_labels, value)) if isinstance(value, list | tuple) else value


def _convert_path(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a boolean is not a number")
    return value


def _describe_type(annotation: Any) -> str:
    descriptions: list[str] = []
    for member in list_union_members(annotation):
        origin = get_origin(member) or member
        if origin is Literal:
            descriptions += [f'"{choice}"' for choice in get_args(member)]
        elif origin in (Iterable, Sequence, list):
            descriptions.append(f"a list (each item {_describe_type(*get_args(member))})")
        elif origin is not Unchanged:
            descriptions.append(_TYPE_DESCRIPTIONS.get(origin, origin.__name__))
    *leading, last = descriptions
    return f"{', '.join(leading)} or {last}" if leading else last
