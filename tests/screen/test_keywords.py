"""Flags, keywords, settings and docstrings agree, and invalid arguments are rejected."""

import inspect
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Literal, get_args, get_origin
from unittest.mock import MagicMock

import click
import numpy as np
import pandas as pd
import pytest

from hetdb import InputError, Screen, keywords
from hetdb.cli import hetdb as command_group
from hetdb.keywords import UNCHANGED, list_keywords, list_union_members
from hetdb.screen.arguments import MethodSignature
from hetdb.settings import Settings, list_setting_names
from hetdb.settings.options import find_setting
from hetdb.settings.section import Section

METHOD_NAMES = [name for name in dir(Screen) if name[0] != "_" and callable(getattr(Screen, name))]
SETTING_KEYWORDS = list_keywords(keywords.ConfigKeywords)
# Flags that select what is printed, or that a command combines into another keyword.
COMMAND_ONLY_FLAGS = {
    "browse": {"no_open"},
    "config": {"pairs", "unset"},
    "plot": {"pairs"},
    "profile": {"top"},
    "review": {"accept", "reject", "clear"},
    "run": {"as_json"},
    "sql": {"output_format", "output"},
    "strata": {"hits", "include_failed"},
    "validate": {"as_json"},
}
# The settings that methods change through parameters of their own.
PARAMETER_SETTINGS = {
    ("scores", "baseline"): "findings.score_baseline",
    ("hits", "baseline"): "findings.hit_baseline",
    ("hits", "fdr"): "findings.fdr",
    ("shapes", "classes"): "findings.shape_classes",
    ("subpopulations", "rule"): "subpopulations.rule",
    ("subpopulations", "enough_cells"): "subpopulations.enough_cells",
    ("filter", "imaging"): "filters.imaging",
    ("filter", "percentile"): "filters.percentile",
    ("strata", "n_strata"): "strata.n_strata",
    ("classify", "n_strata"): "classifier.n_strata",
    ("classify", "estimator"): "classifier.estimator",
}


def get_parameters(method_name):
    parameters = inspect.signature(getattr(Screen, method_name.replace("-", "_"))).parameters
    return {name: parameter for name, parameter in parameters.items() if name != "self"}


def get_method_signature(method_name):
    return MethodSignature(inspect.unwrap(getattr(Screen, method_name.replace("-", "_"))))


def get_options(command_name):
    parameters = command_group.commands[command_name].params
    return {option.name: option for option in parameters if isinstance(option, click.Option)}


def list_choices(annotation):
    """Return the strings of every `Literal` in a type, including those of a list's items."""
    choices = set()
    for member in list_union_members(annotation):
        if get_origin(member) is Literal:
            choices |= {choice for choice in get_args(member) if isinstance(choice, str)}
        elif get_origin(member) in (Iterable, Sequence, tuple, list):
            choices |= list_choices(get_args(member)[0])
    return choices


def assert_same_choices(keyword_annotation, setting_annotation):
    expected = list_choices(setting_annotation)
    assert list_choices(keyword_annotation) in (expected, expected | {"none"})


def test_screen_has_no_base_class_and_run_declares_its_main_keywords():
    assert Screen.__bases__ == (object,)
    declared = get_method_signature("run").declared.parameters
    for name, (annotation, _) in list_keywords(keywords.MainKeywords).items():
        members = set(list_union_members(declared[name].annotation)) - {keywords.Unchanged}
        assert members == set(list_union_members(annotation))


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_every_parameter_is_typed_and_documented(name):
    docstring = inspect.getdoc(getattr(Screen, name))
    documented = re.findall(r"(?m)^    (\w+): ", docstring)
    parameters = get_parameters(name)
    assert sorted(documented) == sorted(parameters)
    for parameter in parameters.values():
        assert parameter.annotation is not parameter.empty
        assert parameter.kind is not parameter.VAR_KEYWORD or name == "plot"


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_the_docstring_example_is_a_valid_call(name):
    example = inspect.getdoc(getattr(Screen, name)).partition("Example:\n")[2].split("\n\n")[0]
    screen = MagicMock()
    exec(textwrap.dedent(example), {"screen": screen, "Screen": screen})
    args, kwargs = getattr(screen, name).call_args
    signature = get_method_signature(name)
    receiver = [None] if {"self", "cls"} & signature.declared.parameters.keys() else []
    bound = signature.bind_arguments([*receiver, *args], kwargs)
    assert len(bound.args) + len(bound.kwargs) == len(receiver) + len(args) + len(kwargs)


@pytest.mark.parametrize("name", command_group.commands)
def test_every_flag_is_a_keyword_with_the_same_choices(name):
    parameters = get_parameters(name)
    options = get_options(name)
    connection_keywords = inspect.signature(Screen).parameters.keys()
    unmatched = options.keys() - parameters.keys() - connection_keywords
    assert unmatched == COMMAND_ONLY_FLAGS.get(name, set())
    for key in options.keys() & parameters.keys():
        if isinstance(options[key].type, click.Choice):
            flag_choices = set(options[key].type.choices)
            assert list_choices(parameters[key].annotation) in (
                flag_choices,
                flag_choices | {"auto"},
            )


@pytest.mark.parametrize("name", command_group.commands)
def test_every_named_parameter_has_a_flag_or_an_argument(name):
    command = command_group.commands[name]
    declared = get_method_signature(name).declared.parameters.values()
    named = {p.name for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    renamed = {"self", "cls", "folder", "path", "decision"}
    assert named - renamed <= {parameter.name for parameter in command.params}


def test_every_setting_with_a_short_name_has_a_keyword():
    settings = {find_setting(name)[0] for name in get_parameters("config") if find_setting(name)}
    short_names = [name.rpartition(".")[2] for name in list_setting_names()]
    expected = {find_setting(name)[0] for name in short_names if find_setting(name)}
    tables = {name for name, value in Settings() if isinstance(value, Section)}
    assert settings == expected | tables


@pytest.mark.parametrize(
    "name", sorted(SETTING_KEYWORDS.keys() - {"readout", "assay", "no_suites"})
)
def test_a_shared_keyword_has_the_choices_and_default_of_its_setting(name):
    annotation, keyword = SETTING_KEYWORDS[name]
    _, field = find_setting(name)
    assert_same_choices(annotation, field.annotation)
    assert type(None) in list_union_members(annotation)
    if keyword.default is not None and field.default not in (None, ()):
        assert keyword.default == field.default


@pytest.mark.parametrize(("method_name", "name"), PARAMETER_SETTINGS)
def test_a_named_parameter_has_the_choices_and_default_of_its_setting(method_name, name):
    _, field = find_setting(PARAMETER_SETTINGS[method_name, name])
    assert_same_choices(get_parameters(method_name)[name].annotation, field.annotation)
    if name != "imaging":  # Its help describes the default in words.
        assert f"[default: {field.default}]" in get_options(method_name)[name].help


@pytest.mark.parametrize(
    ("method_name", "arguments", "message"),
    [
        ("run", {"redout": "signal"}, 'redout: .*Nearest: "readout"'),
        ("run", {"min_ssmd": 2}, 'Nearest: "checks.min_ssmd"'),
        ("run", {"checks.min_smd": 2}, 'Nearest: "checks.min_ssmd"'),
        ("run", {"checks": {"min_smd": 2}}, 'Nearest: "checks.min_ssmd"'),
        ("run", {"layout": 5}, "layout = 5: it must be a string, a path"),
        ("run", {"readout": ["a", 5]}, r"readout = \['a', 5\]"),
        ("run", {"positive": ["a", "b"]}, "positive = "),
        ("run", {"min_z_prime": True}, "min_z_prime = True: it must be a number or None"),
        ("run", {"min_cells": 1}, "min_cells = 1"),
        ("run", {"junit": 3}, "junit = 3"),
        ("load", {"replace": "perhaps"}, "replace = 'perhaps': it must be True or False"),
        ("load", {"junit": "a.xml"}, "no such option of load"),
        ("config", {"normalization": "ratoi"}, '"auto", "ratio"'),
        ("config", {"self": 1}, "self: there is no such setting"),
        ("refresh", {"replace": True}, "no such option of refresh"),
        ("hits", {"fdrr": 0.1}, 'no such option of hits. Nearest: "fdr"'),
        ("hits", {"fdr": "low"}, "fdr = 'low'"),
        ("sql", {}, "missing a required argument: 'query'"),
    ],
)
def test_an_invalid_argument_is_named_and_creates_no_file(
    tmp_path, method_name, arguments, message
):
    cells = pd.DataFrame({"plate": "P1", "well": "A01", "signal": [1.0, 2.0]})
    sources = [cells] if method_name in ("run", "load") else []
    with pytest.raises(InputError, match=message):
        getattr(Screen(tmp_path / "new.duckdb"), method_name)(*sources, **arguments)
    assert not list(tmp_path.iterdir())


def test_invalid_sources_and_connection_options_are_named(tmp_path):
    with pytest.raises(InputError, match="sources = 42"):
        Screen(tmp_path / "new.duckdb").load(42)
    with pytest.raises(InputError, match="wait = 'long'"):
        Screen(tmp_path / "new.duckdb", wait="long")
    assert not list(tmp_path.iterdir())


def test_arguments_are_converted_without_losing_values(tmp_path):
    frame, undecodable_name = pd.DataFrame({"a": [1]}), "caf\udce9.csv"
    arguments = {
        "reference": np.array(["007", "P2"]),
        "positive": 1,
        "min_cells": np.int64(5),
        "replace": "false",
        "layout": (path for path in [tmp_path]),
        "negative": UNCHANGED,
    }
    bound = get_method_signature("run").bind_arguments([None, frame, undecodable_name], arguments)
    assert bound.args[1] is frame
    assert bound.args[2] == undecodable_name
    assert bound.kwargs == {
        "layout": [str(tmp_path)],
        "positive": 1,
        "reference": ["007", "P2"],
        "min_cells": 5,
        "replace": False,
    }
    assert type(bound.kwargs["positive"]) is int


def test_an_omitted_keyword_keeps_its_setting_and_none_restores_the_default(small):
    def read_setting(name):
        return small.sql("select value from settings where name = ?", name)["value"][0]

    small.run(report=False, well_columns="well", **{"checks.min_ssmd": 2})
    assert read_setting("reference") == '["P0001", "P0002"]'
    assert read_setting("loading.well_columns") == '["well"]'
    assert float(read_setting("checks.min_ssmd")) == 2
    small.run(reference=None, checks=None)
    assert read_setting("reference") == "[]"
    assert float(read_setting("checks.min_ssmd")) == 3
    assert read_setting("publishing.report") == "false"
