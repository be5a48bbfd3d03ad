"""Merges a TOML file and keyword options into settings, and formats settings as TOML."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from hetdb.errors import InputError, format_list, format_suggestions
from hetdb.progress import log
from hetdb.settings import Settings, unflatten_settings
from hetdb.settings.assays import NO_ASSAYS, Assay, define_assay_wells
from hetdb.settings.qc import Qc, Readout

type Config = str | os.PathLike[str] | Mapping[str, Any]

# The sections whose keys may be given without the section's name, as in flags and keywords.
_UNQUALIFIED_SECTIONS = ("loading", "layout", "validation", "publishing", "resources")


def merge_options(
    settings: Settings, config: Config | None, options: Mapping[str, Any]
) -> Settings:
    """Return settings changed by a TOML file, then by options such as `plate_column="Barcode"`."""
    if config is not None:
        settings = settings.merge_changes(
            config if isinstance(config, Mapping) else _read_toml(config)
        )
    assay_options = {key: value for key, value in options.items() if key.startswith("assays.")}
    options = {key: value for key, value in options.items() if key not in assay_options}
    readout_options = {key: value for key, value in options.items() if key.startswith("readouts.")}
    screen_options = dict(
        _resolve_option(key, value) for key, value in options.items() if key not in readout_options
    )
    result = settings
    if screen_options:
        result = settings.merge_changes(unflatten_settings(screen_options))
    if config is None and "readouts" not in screen_options:
        changed_keys = [
            key for key in Qc.model_fields if getattr(result, key) != getattr(settings, key)
        ]
        result = _resolve_readout_overrides(result, changed_keys, screen_options)
    result = _apply_readout_options(result, readout_options) if readout_options else result
    return _apply_assay_options(result, assay_options) if assay_options else result


def merge_assay_wells(stored: Settings, settings: Settings, specifications: list[str]) -> Settings:
    """Return `settings` with the assays of `--assay NAME=WELLS`, or without any if turned off."""
    is_off = settings.layout.assay_columns == NO_ASSAYS
    was_off = stored.layout.assay_columns == NO_ASSAYS
    if not specifications and (was_off or not is_off):
        return settings
    assays = define_assay_wells(settings.dump_assays(), specifications)
    layout = {"layout": {"assay_columns": None}} if specifications and is_off else {}
    return settings.merge_changes({"assays": assays or None} | layout)


def to_toml(settings: Settings) -> str:
    """Return all settings as TOML that `--config` accepts."""
    import tomli_w

    tables = unflatten_settings({entry.name: entry.value for entry in settings.iterate_entries()})
    return tomli_w.dumps(_drop_none_recursively(tables))


def find_setting(option_name: str) -> tuple[str, FieldInfo] | None:
    """Return the full name and the field of the setting that an option changes, or None.

    The option may omit a table in `_UNQUALIFIED_SECTIONS`, and a list's plural "s".
    """
    table, _, key = option_name.rpartition(".")
    for section in [table] if table else ("", *_UNQUALIFIED_SECTIONS):
        fields = Settings.model_fields
        if section:
            model = fields[section].annotation if section in fields else None
            fields = getattr(model, "model_fields", {})
        plural = fields.get(key + "s")
        name = key + "s" if plural and get_origin(plural.annotation) in (tuple, list) else key
        if name in fields:
            return f"{section}.{name}".lstrip("."), fields[name]
    return None


def is_setting_name(option_name: str) -> bool:
    """Return whether `merge_options` accepts the name. It checks `TABLE.NAME.KEY` itself."""
    return option_name.startswith(("readouts.", "assays.")) or find_setting(option_name) is not None


def _resolve_option(option_name: str, value: Any) -> tuple[str, Any]:
    """Return the setting's full name, and `value` in the form that the setting takes."""
    if setting := find_setting(option_name):
        name, field = setting
        return name, _coerce_value(value, field.annotation)
    return option_name, value


def _coerce_value(value: Any, annotation: Any) -> Any:
    """Wrap a scalar for a list setting, and parse "true" or "false" for a union with `bool`."""
    if get_origin(annotation) in (tuple, list) and isinstance(value, str | int | float):
        return [value]
    if bool in get_args(annotation) and isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower(), value)
    return value


def _apply_readout_options(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Change single keys, named `readouts.NAME.KEY`; None for `readouts.NAME` drops a readout."""
    readouts = settings.dump_readouts()
    for dotted_name, value in changes.items():
        relative_name = dotted_name.removeprefix("readouts.")
        name, _, key = relative_name.rpartition(".")
        if relative_name in readouts and value is None:
            del readouts[relative_name]
        elif key not in Readout.model_fields or not name:
            raise InputError(
                f'there is no setting "{dotted_name}". Write readouts.NAME.KEY. '
                + format_suggestions(key, Readout.model_fields)
            )
        elif name not in readouts and key != "expression":
            raise InputError(
                f'there is no readout "{name}" ({dotted_name}). '
                + format_suggestions(name, readouts)
            )
        elif value is None:
            readouts.get(name, {}).pop(key, None)
        else:
            coerced_value = _coerce_value(value, Readout.model_fields[key].annotation)
            readouts.setdefault(name, {})[key] = coerced_value
    return settings.merge_changes({"readouts": readouts})


def _apply_assay_options(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Change single keys, named `assays.NAME.KEY` or `assays.NAME.readouts.READOUT.KEY`.

    None for `assays.NAME` drops all of an assay's settings.
    """
    assays = settings.dump_assays()
    for dotted_name, value in changes.items():
        relative_name = dotted_name.removeprefix("assays.")
        if relative_name in assays and value is None:
            del assays[relative_name]
            continue
        scope, _, key = relative_name.rpartition(".")
        name, _, readout = scope.partition(".readouts.")
        fields = Qc.model_fields if readout else Assay.model_fields
        if key not in fields or not name:
            raise InputError(
                f'there is no setting "{dotted_name}". Write assays.NAME.KEY. '
                + format_suggestions(key, fields)
            )
        table = assays.setdefault(name, {})
        if readout:
            table = table.setdefault("readouts", {}).setdefault(readout, {})
        if value is None:
            table.pop(key, None)
        else:
            table[key] = _coerce_value(value, fields[key].annotation)
    return settings.merge_changes({"assays": {name: v for name, v in assays.items() if v} or None})


def _resolve_readout_overrides(
    settings: Settings, changed_keys: list[str], options: Mapping[str, Any]
) -> Settings:
    """Warn for each of `changed_keys` that a readout overrides, and drop replaced references."""

    def list_overriding_readouts(key: str) -> list[str]:
        return [
            name for name, readout in settings.readouts.items() if key in readout.model_fields_set
        ]

    # If every readout has its own reference, a new one for the screen would otherwise do nothing.
    is_replaced = "reference" in changed_keys or options.get("reference", ()) is None
    overriding = list_overriding_readouts("reference")
    if is_replaced and overriding and overriding == list(settings.readouts):
        log.info(f"the reference plates of {format_list(overriding)} are replaced")
        settings = _apply_readout_options(
            settings, {f"readouts.{name}.reference": None for name in overriding}
        )
    for key in changed_keys:
        if names := list_overriding_readouts(key):
            log.warning(
                f"the new {key} does not apply to {format_list(names)}, whose own value stands. To "
                f'drop that: hetdb config DB --unset "readouts.{names[0]}.{key}"'
            )
    return settings


def _read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 TOML (--config): {error}") from None


def _drop_none_recursively(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _drop_none_recursively(item) for key, item in value.items() if item is not None}
