"""The measures and scores of wells: their display names, and the tables that have them."""

from hetdb.store.plugins import list_plugin_tables
from hetdb.store.statements import Connection, read_column_types

WELL_MEASURES = {
    "mean": "Mean",
    "median": "Median",
    "sd": "SD",
    "raw_mean": "Raw mean",
    "n_cells": "Cells",
    "pct_active": "%Active",
    "qe": "QE",
    "nnrm": "nNRM",
    "pct_outliers": "%OL",
    "qc_ks": "QC-KS",
}
SCORE_LABELS = {
    "pct_of_control": "% of control",
    "pct_effect": "% effect",
    "z_score": "z-score",
    "robust_z": "Robust z",
    "b_score": "B-score",
    "ssmd": "SSMD",
    "signed_ks": "Signed KS",
    "emd": "Earth mover’s distance",
    "pct_responding": "% responding",
}
# Scores whose sign is the direction of a change, so that 0 is the middle of their scale.
SIGNED_SCORES = ("z_score", "robust_z", "b_score", "ssmd", "signed_ks")
# Tables with one row for each well and readout, and the command that fills each.
TABLE_COMMANDS = {
    "well_metrics": "validate",
    "all_well_scores": "scores",
    "well_moments": "hits",
    "well_subpopulations": "subpopulations",
}
_NUMERIC_TYPES = ("DOUBLE", "FLOAT", "BIGINT", "INTEGER", "HUGEINT", "DECIMAL")


def find_measure_tables(con: Connection) -> dict[str, str]:
    """Return the first table that has each numeric column, plugins' tables of wells included."""
    tables: dict[str, str] = {}
    for table in (*TABLE_COMMANDS, *list_plugin_tables(con)):
        column_types = read_column_types(con, table)
        if {"plate", "well"} <= column_types.keys():
            for column, sql_type in column_types.items():
                if sql_type.startswith(_NUMERIC_TYPES):
                    tables.setdefault(column, table)
    return tables
