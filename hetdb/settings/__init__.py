"""Settings: their model, and merging changes into it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import Field, ValidationError

from hetdb.errors import InputError, format_suggestions
from hetdb.settings.assays import Assay
from hetdb.settings.cell_metrics import CellMetrics, Classifier, Strata
from hetdb.settings.checks import Checks
from hetdb.settings.filters import Filters
from hetdb.settings.findings import Findings
from hetdb.settings.layout import Layout
from hetdb.settings.loading import Loading
from hetdb.settings.publishing import Publishing
from hetdb.settings.qc import Qc, Readout
from hetdb.settings.resources import Resources
from hetdb.settings.section import Section
from hetdb.settings.subpopulations import Subpopulations
from hetdb.settings.validation import Validation

SettingChanges = Mapping[str, Any]


class SettingEntry(NamedTuple):
    """One setting: its full name, its JSON value, and whether it was given explicitly."""

    name: str
    value: Any
    is_set: bool
    shapes_verdicts: bool


class Settings(Qc):
    """All of a screen's settings."""

    readouts: dict[str, Readout] = Field(default_factory=dict)
    assays: dict[str, Assay] = Field(default_factory=dict)
    include_failed: bool = False
    loading: Loading = Field(default_factory=Loading)
    layout: Layout = Field(default_factory=Layout)
    checks: Checks = Field(default_factory=Checks)
    filters: Filters = Field(default_factory=Filters)
    cell_metrics: CellMetrics = Field(default_factory=CellMetrics)
    strata: Strata = Field(default_factory=Strata)
    classifier: Classifier = Field(default_factory=Classifier)
    findings: Findings = Field(default_factory=Findings)
    subpopulations: Subpopulations = Field(default_factory=Subpopulations)
    validation: Validation = Field(default_factory=Validation)
    publishing: Publishing = Field(default_factory=Publishing)
    resources: Resources = Field(default_factory=Resources)

    def resolve_readout(self, name: str) -> Readout:
        """Return the settings of readout `name`, with the screen's values for its unset keys."""
        readout = self.readouts[name]
        inherited_keys = Qc.model_fields.keys() - readout.model_fields_set
        resolved = readout.model_copy(update={key: getattr(self, key) for key in inherited_keys})
        return resolved.copy_with_identity(readout.measurement or name, readout.assay)

    def resolve_assay_readout(self, measurement: str, assay: str, parts: Sequence[str]) -> Readout:
        """Return the settings of `measurement` in `assay`, whose name consists of `parts`."""
        readout = self.resolve_readout(measurement)
        readout = self.apply_assay_overrides(readout, measurement, assay, parts)
        return readout.copy_with_identity(measurement, assay)

    def apply_assay_overrides[Scope: Qc](
        self, scope: Scope, measurement: str | None, assay: str, parts: Sequence[str]
    ) -> Scope:
        """Return `scope` with the overrides for each of `parts`, and then for `assay` itself."""
        tables = [self.assays[name] for name in (*parts, assay) if name in self.assays]
        readout_tables = [
            table.readouts[measurement] for table in tables if measurement in table.readouts
        ]
        overrides = {
            key: getattr(table, key)
            for table in (*tables, *readout_tables)
            for key in table.model_fields_set & Qc.model_fields.keys()
        }
        return scope.model_copy(update=overrides) if overrides else scope

    def list_qc_scopes(self) -> list[Qc]:
        """Return every table that can have QC settings: the screen's, readouts' and assays'."""
        assay_readouts = (qc for assay in self.assays.values() for qc in assay.readouts.values())
        return [self, *self.readouts.values(), *self.assays.values(), *assay_readouts]

    def list_selectors(self) -> list[str]:
        """Return every text that selects wells, as controls or as an assay."""
        controls = (text for qc in self.list_qc_scopes() for text in (qc.negative, qc.positive))
        return list(filter(None, (*controls, *(assay.wells for assay in self.assays.values()))))

    def dump_assays(self) -> dict[str, dict[str, Any]]:
        """Return each assay's explicit settings, in the form that `merge_changes` accepts."""
        return self.model_dump(mode="json", exclude_unset=True).get("assays", {})

    def dump_readouts(self) -> dict[str, dict[str, Any]]:
        """Return each readout's explicit settings, in the form that `merge_changes` accepts."""
        return self.model_dump(mode="json", exclude_unset=True).get("readouts", {})

    def merge_changes(self, changes: SettingChanges) -> Settings:
        """Return a validated copy with `changes` applied. None restores a setting's default.

        A section is merged key by key. Any other value, including `readouts`, is replaced.
        """
        values = self.model_dump(mode="json", exclude_unset=True)
        for key, value in changes.items():
            if isinstance(getattr(self, key, None), Section) and isinstance(value, Mapping):
                value = _drop_none_values({**values.get(key, {}), **value})
            values[key] = value
        return validate_settings(_drop_none_values(values))

    def iterate_entries(self) -> Iterator[SettingEntry]:
        """Yield every setting, with those of the tables flattened."""
        for key in type(self).model_fields:
            value = getattr(self, key)
            is_section = isinstance(value, Section)
            section = value if is_section else self
            shapes_verdicts = section.shapes_verdicts and key != "include_failed"
            for name in type(section).model_fields if is_section else [key]:
                is_set = name in section.model_fields_set
                dumped = section.model_dump(mode="json", include={name}, exclude_unset=is_set)
                full_name = f"{key}.{name}" if is_section else name
                yield SettingEntry(full_name, dumped[name], is_set, shapes_verdicts)


def list_setting_names() -> list[str]:
    """Return the full name of every setting, such as "checks.min_ssmd"."""
    return [entry.name for entry in Settings().iterate_entries()]


def unflatten_settings(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Turn `{"loading.plate": "P1"}` into `{"loading": {"plate": "P1"}}`."""
    tables: dict[str, Any] = {}
    for name, value in flat.items():
        section, _, key = name.partition(".")
        if not key:
            tables[name] = value
        elif isinstance(table := tables.get(section) or {}, Mapping):  # Else validation fails.
            tables[section] = {**table, key: value}
    return tables


def _drop_none_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def validate_settings(values: Mapping[str, Any]) -> Settings:
    """Return `values` as `Settings`, or raise an `InputError` that lists every invalid one."""
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        causes_by_setting: dict[str, list[str]] = {}
        for detail in error.errors():
            name = _format_error_location(detail["loc"], values, detail["type"] == "missing")
            if detail["type"] == "extra_forbidden":
                suggestions = format_suggestions(name, list_setting_names())
                causes_by_setting[name] = [f"there is no such setting. {suggestions}"]
            else:
                label = name if detail["type"] == "missing" else f"{name} = {detail['input']!r}"
                causes_by_setting.setdefault(label, []).append(
                    _format_error_cause(detail["type"], detail["msg"])
                )
        lines = [f"{name}: {', or '.join(causes)}" for name, causes in causes_by_setting.items()]
        raise InputError("\n".join(["these settings are not valid:", *lines])) from None


def _format_error_cause(error_type: str, message: str) -> str:
    """Return pydantic's `message`, with TOML's terms in place of Python's."""
    if error_type == "tuple_type":
        return "should be a list, in square brackets"
    if error_type in ("model_type", "dict_type"):
        return "should be a table of settings"
    return message.removeprefix("Input ").removeprefix("Value error, ")


def _format_error_location(location: tuple[int | str, ...], values: Any, is_missing: bool) -> str:
    """Return the invalid setting's full name, without the union branch that pydantic appends."""
    parts = []
    for part in location:
        if not (isinstance(values, Mapping) and (part in values or is_missing)):
            break
        parts.append(str(part))
        values = values.get(part)
    return ".".join(parts)
