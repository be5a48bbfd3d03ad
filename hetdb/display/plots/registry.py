"""Looks up a plot by its documented name, validates its options and draws it.

A plot function reads stored results only. The first line of its docstring is the description that
`hetdb plot` prints, and its parameters after the readout are the options of `--set`. The plots of
plate QC are listed here. Callers pass the others as `analysis_plots`, because the analyses are in a
higher layer: functions `(con, readout, **options) -> Figure`, by plot name. One that
shows no readout declares `readout: None`.
"""

import inspect
from collections.abc import Mapping
from types import NoneType
from typing import Any, Union, get_args, get_origin

from matplotlib.figure import Figure
from pydantic import FiniteFloat, PositiveInt, TypeAdapter, ValidationError

from hetdb.display.plots.assays import draw_assay_comparison
from hetdb.display.plots.qc.comparison import draw_passed_failed
from hetdb.display.plots.qc.control_chart import draw_control_chart
from hetdb.display.plots.qc.control_shapes import draw_control_histo_boxes
from hetdb.display.plots.qc.heat_maps import draw_heat_map
from hetdb.display.plots.qc.readout_data import merge_assays, read_readout_data
from hetdb.display.plots.style import PlotFunction, use_plot_style
from hetdb.errors import InputError, format_list, format_suggestions
from hetdb.store.statements import Connection, fetch_column

# These functions are `(readout: ReadoutData, **options) -> Figure`.
_QC_PLOTS: dict[str, PlotFunction] = {
    "control_chart": draw_control_chart,
    "histo_boxes": draw_control_histo_boxes,
    "heat_map": draw_heat_map,
    "passed_failed": draw_passed_failed,
}
# These functions are `(con, measurement, **options) -> Figure`.
_MEASUREMENT_PLOTS: dict[str, PlotFunction] = {"assay_comparison": draw_assay_comparison}
# The validator for each annotation, from the narrowest type to the widest.
_SCALAR_OPTION_TYPES: dict[type, Any] = {bool: bool, int: PositiveInt, float: FiniteFloat, str: str}


def describe_plots(analysis_plots: Mapping[str, PlotFunction]) -> dict[str, str]:
    """Return the one-line description of each plot, by plot name."""
    plots = {**_QC_PLOTS, **_MEASUREMENT_PLOTS, **analysis_plots}
    return {name: (inspect.getdoc(plot) or "").split("\n")[0] for name, plot in plots.items()}


def draw_plot(
    con: Connection,
    name: str,
    readout: str | None,
    options: Mapping[str, Any],
    analysis_plots: Mapping[str, PlotFunction],
) -> Figure:
    """Draw the plot `name` with `options`. `readout` may be None if the screen has only one."""
    plots = {**_QC_PLOTS, **_MEASUREMENT_PLOTS, **analysis_plots}
    if name not in plots:
        raise InputError(f'there is no plot "{name}". {format_suggestions(name, plots)}')
    parameters = _get_plot_options(plots[name], is_qc_plot=name in _QC_PLOTS)
    required = {key for key, option in parameters.items() if option.default is option.empty}
    if unknown := sorted(options.keys() - parameters.keys()):
        hint = f"Its options are {format_list(parameters, 20)}." if parameters else "It takes none."
        raise InputError(f'{name} has no option "{unknown[0]}". {hint}')
    if missing := sorted(required - options.keys()):
        raise InputError(f"{name} needs a value (--set OPTION=VALUE) for {format_list(missing)}.")
    arguments: list[Any]
    if name in _MEASUREMENT_PLOTS:
        arguments = [con, _select_measurement(con, readout)]
    elif name == "heat_map" and readout not in fetch_column(con, "select readout from readouts"):
        measurement = _select_measurement(con, readout)
        readouts = read_readout_data(con).values()
        assays = [data for data in readouts if data.constants["measurement"] == measurement]
        arguments = [merge_assays(assays) if len(assays) > 1 else assays[0]]
    elif name in _QC_PLOTS:
        arguments = [read_readout_data(con)[_select_readout(con, readout)]]
    elif inspect.get_annotations(plots[name]).get("readout", str) is None:
        arguments = [con, None]
    else:
        arguments = [con, _select_readout(con, readout)]
    validated = {key: _validate_option(value, parameters[key]) for key, value in options.items()}
    with use_plot_style():
        return plots[name](*arguments, **validated)


def _select_measurement(con: Connection, name: str | None) -> str:
    """Return the measurement that `name` gives, with or without an assay."""
    measurements = dict(con.execute("select readout, measurement from readouts").fetchall())
    return _select_name(measurements.get(name, name), sorted(set(measurements.values())))


def _select_readout(con: Connection, readout: str | None) -> str:
    return _select_name(readout, fetch_column(con, "select readout from readouts order by readout"))


def _select_name(readout: str | None, readouts: list[str]) -> str:
    if readout is None and len(readouts) > 1:
        raise InputError(f"name one of the readouts (--readout): {format_list(readouts)}.")
    readout = readouts[0] if readout is None else readout
    if readout not in readouts:
        raise InputError(
            f'there is no readout "{readout}". {format_suggestions(readout, readouts)}'
        )
    return readout


def _get_plot_options(plot: PlotFunction, *, is_qc_plot: bool) -> dict[str, inspect.Parameter]:
    parameters = list(inspect.signature(plot).parameters.items())
    return dict(parameters[1 if is_qc_plot else 2 :])


def _validate_option(value: Any, option: inspect.Parameter) -> Any:
    """Convert `value` to the scalar type that `option` is annotated with; pass others through."""
    is_union = get_origin(option.annotation) is Union
    option_types = set(get_args(option.annotation) if is_union else [option.annotation]) - {
        NoneType
    }
    if value is None or not option_types <= _SCALAR_OPTION_TYPES.keys():
        return value
    if isinstance(value, list):
        raise InputError(f"{option.name} takes one value, not {len(value)}.")
    widest_type = max(option_types, key=list(_SCALAR_OPTION_TYPES).index)
    try:
        return TypeAdapter(_SCALAR_OPTION_TYPES[widest_type]).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{option.name} = {value!r}: {error.errors()[0]['msg']}.") from None
