"""An in-memory copy of a readout's stored results, so that the database file stays unlocked."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from hetdb.display.browser.exclusions import read_exclusions
from hetdb.display.browser.findings import Findings
from hetdb.display.browser.measures import INDEX_DESCRIPTIONS
from hetdb.display.browser.other_assays import OtherAssays
from hetdb.display.browser.unit_queries import build_unit_queries
from hetdb.display.formatting import REPLICATE_SET_NAMES_SQL
from hetdb.display.well_measures import SCORE_LABELS, WELL_MEASURES
from hetdb.store.connection import is_published
from hetdb.store.definitions import create_macro, list_table_free_macros
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_records,
    fetch_scalar,
    quote_literal,
)

type Array = NDArray[Any]
type Record = dict[str, Any]

# A stored histogram: the cells below the grid, in its 60 bins, and above it.
HISTOGRAM_BIN_COUNT = 62

# In the order in which the user named them, which is that of the setting's keys.
_READOUTS_SQL = """
    select readout from readouts left join assays using (assay)
    semi join well_metrics using (readout)
    order by
        list_position(
            (select json_keys(value) from settings where name = 'readouts'), measurement
        ),
        measurement, assay_order
"""
# `verdict` is the status, or the review that overrides it.
_VERDICTS_SQL = """
    select
        plate, readout, status, reasons, warnings, review, reviewer, review_reason, needs_review,
        assay, measurement, validated_at,
        if(review = 'rejected' or status = 'failed', coalesce(review, status), status) as verdict
    from plate_status order by plate, readout
"""
_PLATES_SQL = """
    select plate_qc.*, is_left_out is false as is_reference,
        row_number() over (order by plate) - 1 as number
    from plate_qc
    left join reference_plates using (plate, readout)
    left join (select plate, acquired_at from plates) using (plate)
    where readout = ?
    order by acquired_at, plate
"""
# `anchor` is the tested dose nearest the IC50; NULL if there is no IC50.
_FITS_SQL = """
    select dose_response.*, anchor
    from dose_response
    left join (
        select treatment as compound, context as dose_context, max(dose) as anchor
        from dose_positions
        where readout = $1 and dose_steps = 0
        group by treatment, context
    ) on treatment is not distinct from compound and context = dose_context
    where readout = $1 and measure = 'mean'
"""
_UNTREATED_SETS_SQL = f"""
    select replicate_group, set_name from {REPLICATE_SET_NAMES_SQL}
    where readout = ? and set_name != replicate_group
"""
# The relations that are copied unchanged, each with the table that makes it stale.
_DETAIL_TABLES = {
    "well_flags": "well_flags",
    "well_strata": "well_strata",
    "well_subpopulations": "well_subpopulations",
    "well_components": "well_subpopulations",
    "treatment_subpopulations": "treatment_subpopulations",
    "treatment_components": "treatment_subpopulations",
}


@dataclass(frozen=True)
class Units:
    """Wells, or sets of replicates, as arrays indexed by the `id` of their table's rows."""

    table: str
    noun: str
    # Measures and the dose; NaN where undefined.
    values: dict[str, Array]
    # Each unit's index in `Snapshot.names` of "compound" and of "target", or -1.
    name_indices: dict[str, Array]
    counts: Array
    columns: list[str]

    @property
    def compound(self) -> Array:
        return self.name_indices["compound"]

    def __len__(self) -> int:
        return len(self.compound)


class Snapshot:
    """All data that the page can show for `readout`, except the tables named in `stale`."""

    def __init__(self, source_con: Connection, readout: str, stale: Collection[str] = ()) -> None:
        self.readout, self.stale = readout, stale
        self.readouts = list_readouts(source_con)
        self.is_published = is_published(source_con)
        self.include_failed = bool(
            fetch_scalar(source_con, "select setting('include_failed')::boolean")
        )
        self._read_plates(source_con)
        self.constants = fetch_records(
            source_con,
            "from reference_constants inner join readouts using (readout) where readout = ?",
            readout,
        )[0]
        self.notes = fetch_column(
            source_con, "select note from screen_notes where readout = ? and is_warning", readout
        )
        self.load_errors = fetch_records(source_con, "from plate_load_errors order by plate")
        self.other_assays = OtherAssays(source_con, readout)
        self.references = _read_reference_histograms(source_con, readout)
        fits = [] if "dose_response" in stale else fetch_records(source_con, _FITS_SQL, readout)
        # By compound, then by context: a timepoint, for example, but usually "".
        self.fits: dict[str | None, dict[str, Record]] = {}
        for fit in fits:
            self.fits.setdefault(fit["treatment"], {})[fit["context"]] = fit
        self.has_potencies = any(fit["ec50"] is not None for fit in fits)

        self._con = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.queries = build_unit_queries(source_con, readout, stale)
        self._copy_tables(source_con)
        self.findings = Findings(source_con, self._con, readout)
        self.exclusions = read_exclusions(source_con, self.constants, HISTOGRAM_BIN_COUNT)
        self.non_empty_tables = {
            name for name in _DETAIL_TABLES if self._con.table(name).limit(1).fetchall()
        }
        self.compounds: list[str] = fetch_column(self._con, "from compounds order by treatment")
        self.names = {"compound": self.compounds, "target": list(self.findings.targets)}
        self.unnamed_sample_count = fetch_scalar(
            self._con, "select count(*) from wells where role = 'sample' and treatment is null"
        )
        self.wells = self._read_units(
            "wells", "well", WELL_MEASURES, self._read_well_histograms(source_con)
        )
        self._index_wells()
        if "all_well_scores" not in stale:
            self._add_scores(source_con)
        set_count = fetch_scalar(self._con, "select count(*) from replicate_sets")
        pooled = sum_histograms_by_label(self.wells.counts, self.well_set, set_count)
        self.sets = self._read_units(
            "replicate_sets", "replicate set", [*INDEX_DESCRIPTIONS, "mean"], pooled
        )
        self.set_names = dict(
            source_con.execute(_UNTREATED_SETS_SQL, [readout]).fetchall() if set_count else []
        )
        # For `Selection.get_cached`.
        self.cache: dict[object, Any] = {}

    def open_cursor(self) -> Connection:
        """Return a cursor on the in-memory database, for use in one thread."""
        return self._con.cursor()

    def _read_plates(self, source_con: Connection) -> None:
        rows = fetch_records(source_con, _VERDICTS_SQL)
        verdicts = {row["plate"]: row for row in rows if row["readout"] == self.readout}
        self.plates = [
            plate | verdicts[plate["plate"]]
            for plate in fetch_records(source_con, _PLATES_SQL, self.readout)
        ]
        self.plate_names = frozenset(verdicts)
        self.other_failures = [
            row for row in rows if row["status"] == "failed" and row["readout"] != self.readout
        ]
        # Until a plate is validated, `analysis_plates` is empty, and the page shows every plate.
        self.has_analysis_plates = "analysis_plates" not in self.stale and any(
            plate["validated_at"] for plate in self.plates
        )

    def _copy_tables(self, source_con: Connection) -> None:
        where = f"where readout = {quote_literal(self.readout)}"
        id_query = (
            "select (row_number() over (order by {0}) - 1)::int as id, * from {1} order by id"
        )
        sources = {name: f"from {name} {where}" for name in _DETAIL_TABLES}
        sources["wells"] = id_query.format("plate, well", f"({self.queries['wells']}) {where}")
        sources["replicate_sets"] = id_query.format(
            "treatment, dose, replicate_group", f"({self.queries['replicate_sets']}) {where}"
        )
        stage_tables = _DETAIL_TABLES | {"replicate_sets": "treatments"}
        sources["group_contexts"] = (
            "select replicate_group, treatment, context from replicate_groups"
        )
        for name, query in sources.items():
            rows = source_con.sql(query)
            rows = rows.limit(0) if stage_tables.get(name) in self.stale else rows
            self._con.from_arrow(rows.to_arrow_table()).create(name)
        self._con.execute("""
            create schema internal;
            create view layout as select plate, replicate_group from wells;
            create table compounds as
            select treatment, (row_number() over (order by treatment) - 1)::int as compound
            from (select distinct treatment from wells where treatment is not null)
        """)
        for macro in list_table_free_macros():
            create_macro(self._con, macro)

    def _read_units(self, table: str, noun: str, measures: Collection[str], counts: Array) -> Units:
        columns = ", ".join(map(_coalesce_to_nan, [*measures, "dose"]))
        values = self._con.sql(
            f"select coalesce(compound, -1) as compound, {columns} from {table}"
            " left join compounds using (treatment) order by id"
        ).fetchnumpy()
        table_columns = self._con.table(table).columns
        targets = np.full(len(values["dose"]), -1)
        if "target" in table_columns:
            index_by_target = {name: index for index, name in enumerate(self.names["target"])}
            names = fetch_column(self._con, f"select target from {table} order by id")
            targets[:] = [index_by_target.get(name, -1) for name in names]
        name_indices = {"compound": values.pop("compound"), "target": targets}
        return Units(table, noun, values, name_indices, counts, table_columns)

    def _join_well_ids(
        self, source_con: Connection, columns: str, table: str
    ) -> duckdb.DuckDBPyRelation:
        """Return `columns` of the per-well `table` in `source_con`, with each well's `id`."""
        source_con.register(
            "well_ids", self._con.sql("select id, plate, well from wells").to_arrow_table()
        )
        return source_con.sql(
            f"select id, {columns} from {table} inner join well_ids using (plate, well)"
            f" where readout = {quote_literal(self.readout)}"
        )

    def _read_well_histograms(self, source_con: Connection) -> Array:
        well_count = fetch_scalar(self._con, "select count(*) from wells")
        counts = np.zeros((well_count, HISTOGRAM_BIN_COUNT), np.uint32)
        histograms = self._join_well_ids(source_con, "counts", "packed.histograms")
        for batch in histograms.to_arrow_reader(100_000):
            flat_counts = batch["counts"].flatten().to_numpy()
            counts[batch["id"].to_numpy()] = flat_counts.reshape(-1, HISTOGRAM_BIN_COUNT)
        return counts

    def _add_scores(self, source_con: Connection) -> None:
        columns = ", ".join(map(_coalesce_to_nan, SCORE_LABELS))
        scores = self._join_well_ids(source_con, columns, "all_well_scores").fetchnumpy()
        for name in SCORE_LABELS if len(scores["id"]) else ():
            self.wells.values[name] = np.full(len(self.wells), np.nan)
            self.wells.values[name][scores["id"]] = scores[name]

    def _index_wells(self) -> None:
        """Find each well's plate and context, and the set of replicates that it was pooled into."""
        columns = self._con.execute(
            """
            select
                dense_rank() over (order by plate)::int - 1 as plate_number,
                if(is_analysed and wells.mean is not null, coalesce(replicate_sets.id, -1), -1)
                    as set_id,
                wells.role in ('negative', 'empty') as is_untreated,
                coalesce(group_contexts.context, '') as context
            from wells
            left join replicate_sets using (replicate_group)
            left join group_contexts
                on wells.replicate_group = group_contexts.replicate_group
                and wells.treatment is not distinct from group_contexts.treatment
            order by wells.id
            """
        ).fetchnumpy()
        self.well_plate, self.well_set = columns["plate_number"], columns["set_id"]
        self.is_untreated = columns["is_untreated"]
        self.contexts: list[str] = sorted(set(columns["context"]))
        index_by_context = {context: index for index, context in enumerate(self.contexts)}
        self.well_context = np.fromiter(map(index_by_context.get, columns["context"]), np.int32)
        self.dose_units: dict[str | None, str | None] = dict(
            self._con.sql("select treatment, min(dose_unit) from wells group by all").fetchall()
        )


def list_readouts(con: Connection) -> list[str]:
    """Return the readouts that have results, in the user's order."""
    return fetch_column(con, _READOUTS_SQL)


def sum_histograms_by_label(counts: Array, labels: Array, label_count: int) -> Array:
    """Sum the rows of `counts` by `labels` (0 to `label_count` - 1), skipping label -1."""
    is_included = labels >= 0
    starts = np.concatenate([[0], np.cumsum(is_included)])
    ones = np.ones(starts[-1], counts.dtype)
    return csc_array((ones, labels[is_included], starts), shape=(label_count, len(labels))) @ counts


def _coalesce_to_nan(column: str) -> str:
    return f"coalesce({column}::double, 'nan') as {column}"


def _read_reference_histograms(source_con: Connection, readout: str) -> dict[str, Array]:
    references: dict[str, Array] = {}
    query = """
        select role, bin, n_cells from reference_histograms where readout = ?
        qualify rank() over (order by batch_order) = 1 order by role
    """
    for role, bin_index, n_cells in source_con.execute(query, [readout]).fetchall():
        references.setdefault(role, np.zeros(HISTOGRAM_BIN_COUNT))[bin_index] = n_cells
    return references
