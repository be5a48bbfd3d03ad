"""Finds the relations of the analyses that are off, which a published file omits."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from hetdb.publishing.contents import Relation
from hetdb.store.catalog import list_own_definition_names, list_own_table_names
from hetdb.store.file_access import audit_catalog
from hetdb.store.statements import Connection, fetch_scalar

# These belong to optional features that have no stage. Each is off if it has no rows.
_OPTIONAL_RELATIONS = {
    *("feature_plates", "feature_constants", "feature_controls"),
    *("assay_comparison", "assay_effects", "batch_comparison"),
}
# These can have rows in any screen. Each is omitted if all the tables of its analysis are.
_ANALYSIS_TABLES_BY_RELATION = {
    "metric_definitions": {"membership_functions", "filter_limits", "well_strata", "classifier_qc"},
    "dose_response_points": {"dose_response"},
}


class UnusedRelations(NamedTuple):
    """The names to omit, and the views that read them but have rows, which are copied instead.

    Any other view that reads them no longer binds, so `drop_broken_definitions` drops it.
    """

    omitted: set[str]
    materialized: set[str]


def find_unused_relations(
    con: Connection, relations: Sequence[Relation], disabled_tables: Collection[str]
) -> UnusedRelations:
    """Return what to omit, given the tables of the disabled stages.

    A relation that one of the user's own views or macros reads is never omitted.
    """
    audit = audit_catalog(con)
    own_definitions = list_own_definition_names()
    own_names = own_definitions | list_own_table_names()
    by_name = {relation.name: relation for relation in relations if relation.name in own_names}
    user_names = {entry.name.lower() for entry in audit.entries} - own_names
    required = set().union(*(audit.find_dependencies(con, name) for name in user_names))

    def is_empty(name: str) -> bool:
        return not fetch_scalar(con, f"select 1 from {by_name[name].sql_name} limit 1")

    candidates = {table.rpartition(".")[2] for table in disabled_tables} | _OPTIONAL_RELATIONS
    omitted = set(filter(is_empty, (candidates & by_name.keys()) - required))
    omitted |= {
        name for name, tables in _ANALYSIS_TABLES_BY_RELATION.items() if tables <= omitted
    } - required
    materialized = {
        name
        for name in (own_definitions & by_name.keys()) - omitted
        if audit.find_dependencies(con, name) & omitted
        and "source_row" not in by_name[name].columns
        and not is_empty(name)
    }
    return UnusedRelations(omitted, materialized)
