"""The summary at the top of the report: which plates failed, and why."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from markupsafe import Markup

from hetdb.display.plots.qc.readout_data import (
    STATUSES_BY_SEVERITY,
    PlateRow,
    get_acquisition_sort_key,
    get_natural_sort_key,
    get_reviewed_status,
    get_severity_sort_key,
)
from hetdb.display.report.blocks import TableBlock
from hetdb.errors import format_count, format_list
from hetdb.store.statements import Connection

MAX_TABLE_PLATES = 500
MAX_READOUTS_PER_PLATE = 2

_CAVEATS_SQL = """
    select readout || ': ' || note from screen_notes where is_warning
    union all select note from layout_notes where is_warning
"""


def find_worst_statuses(rows: Iterable[PlateRow]) -> dict[str, str]:
    """Return each plate's status: the worst of its readouts'."""
    statuses: dict[str, str] = {}
    for row in rows:
        current = statuses.get(row["plate"], "passed")
        statuses[row["plate"]] = max(current, row["status"], key=STATUSES_BY_SEVERITY.index)
    return statuses


def count_plate_statuses(rows: Iterable[PlateRow]) -> dict[str, int]:
    """Count the plates that have each status."""
    return dict.fromkeys(STATUSES_BY_SEVERITY, 0) | Counter(find_worst_statuses(rows).values())


def render_badge(text: str) -> Markup:
    return Markup("<b class={0}>{0}</b>").format(text)


def render_verdict(row: PlateRow) -> Markup:
    """Return the badge of `row`. A review that overrides the status comes first."""
    reviewed_status = get_reviewed_status(row)
    suffix = f" (QC:\N{NO-BREAK SPACE}{row['status']})" * (reviewed_status != row["status"])
    return render_badge(reviewed_status) + suffix


def format_plate_review(row: PlateRow) -> str | None:
    """Return the review's decision, reviewer and reason; None if `row` has no review."""
    return row["review"] and f"{row['review']} by {row['reviewer']}: {row['review_reason']}"


def _format_assay_review(row: PlateRow) -> str:
    return " ".join(filter(None, (row["assay"], format_plate_review(row))))


class VerdictSummary:
    """The counts, headline and tables of verdicts that page.html renders."""

    def __init__(self, con: Connection, plate_rows: Sequence[PlateRow]) -> None:
        self._rows = sorted(
            plate_rows,
            key=lambda row: (get_acquisition_sort_key(row), get_natural_sort_key(row["readout"])),
        )
        self._has_multiple_readouts = len({row["readout"] for row in plate_rows}) > 1
        self.statuses = find_worst_statuses(self._rows)
        self.reviewed_statuses = {
            name: get_reviewed_status(max(rows, key=get_severity_sort_key))
            for name, rows in _group_by_plate(self._rows)
        }
        self.status_counts = count_plate_statuses(self._rows)
        self.validated_at = max(filter(None, (r["validated_at"] for r in self._rows)), default=None)
        self.caveats = [note for (note,) in con.execute(_CAVEATS_SQL).fetchall()]

    def format_headline(self) -> str:
        """Return whether any plate could not be loaded, or needs a decision."""
        unloaded = {row["plate"] for row in self._rows if row["load_error"]}
        load_summary = f"{format_count(len(unloaded), 'plate')} could not be loaded. "
        return load_summary * bool(unloaded) + self._format_verdict_sentence()

    def format_reviewed_plates(self) -> str:
        """Return sentences that list the accepted and the rejected plates, each after a space."""
        plates = defaultdict(set)
        for row in self._rows:
            if (reviewed_status := get_reviewed_status(row)) != row["status"]:
                assay_suffix = f" [{row['assay']}]" if row["assay"] else ""
                plates[reviewed_status].add(row["plate"] + assay_suffix)
        return "".join(
            f" {decision.capitalize()} in review: {format_list(sorted(names), 4)}."
            for decision, names in sorted(plates.items())
        )

    def _format_verdict_sentence(self) -> str:
        unreviewed = {row["plate"] for row in self._rows if row["needs_review"]}
        newly_failed = {row["plate"] for row in self._rows if row["needs_review"] and row["is_new"]}
        if unreviewed:
            decision = "needs a decision" if len(unreviewed) == 1 else "need a decision"
            new_suffix = (
                f"; {len(newly_failed):,} newly failed"
                if 0 < len(newly_failed) < len(unreviewed)
                else ""
            )
            return f"{format_count(len(unreviewed), 'failed plate')} {decision}{new_suffix}."
        if self.status_counts["failed"]:
            return "Every failed plate has been reviewed."
        if self.status_counts["unchecked"]:
            return "An unchecked plate has not been judged: it has neither passed nor failed."
        return "No plate failed." if self._rows else "There are no plates."

    def build_failed_table(self) -> TableBlock:
        """Return the failed plates that nobody has reviewed, the new failures first."""
        unreviewed = (row for row in self._rows if row["needs_review"])
        rows = [
            (
                name,
                self._render_messages(plate_rows, "reasons"),
                render_badge("new") if plate_rows[0]["is_new"] else plate_rows[0]["since"],
            )
            for name, plate_rows in _group_by_plate(
                sorted(unreviewed, key=lambda row: not row["is_new"])
            )
        ]
        columns = ("Plate", "Why it failed", "Since (UTC)")
        return _build_truncated_table(columns, rows, "Record a decision with “hetdb review”.")

    def build_reviewed_table(self) -> TableBlock:
        rows = [
            (
                name,
                render_verdict(max(plate_rows, key=get_severity_sort_key)),
                self._render_messages(plate_rows, "reasons"),
                "; ".join(dict.fromkeys(map(_format_assay_review, plate_rows))),
            )
            for name, plate_rows in _group_by_plate(row for row in self._rows if row["review"])
        ]
        return _build_truncated_table(("Plate", "Verdict", "Why", "Decision"), rows)

    def build_warning_table(self) -> TableBlock:
        """Return the warnings of the plates that have not failed."""
        warning_rows = (
            row
            for row in self._rows
            if row["warnings"] and not row["load_error"] and self.statuses[row["plate"]] != "failed"
        )
        rows = [
            (name, self._render_messages(plate_rows, "warnings"))
            for name, plate_rows in _group_by_plate(warning_rows)
        ]
        return _build_truncated_table(("Plate", "What deserves a look"), rows)

    def build_unchecked_table(self) -> TableBlock:
        """Return the unchecked plates, grouped by reason."""
        plates, readouts = defaultdict(set), defaultdict(set)
        for row in self._rows:
            if row["status"] == "unchecked":
                plates[row["reasons"]].add(row["plate"])
                readouts[row["reasons"]].add(row["readout"])
        rows = [
            (
                format_list(sorted(names, key=get_natural_sort_key), 12),
                format_list(sorted(readouts[reason])),
                reason,
            )
            for reason, names in plates.items()
        ]
        return TableBlock(("Plates", "Readouts", "Why"), rows)

    def _render_messages(self, rows: list[PlateRow], column: str) -> Markup:
        """Return `column` of a plate's `rows`, one line each, up to `MAX_READOUTS_PER_PLATE`."""
        rows = [row for row in rows if row[column]]
        template = Markup("<b>{0}</b>: {1}" if self._has_multiple_readouts else "{1}")
        lines = [
            template.format(row["readout"], row[column]) for row in rows[:MAX_READOUTS_PER_PLATE]
        ]
        if omitted_readouts := [row["readout"] for row in rows[MAX_READOUTS_PER_PLATE:]]:
            lines.append(Markup("also {}").format(format_list(omitted_readouts)))
        return Markup("<br>").join(lines)


def _group_by_plate(rows: Iterable[PlateRow]) -> list[tuple[str, list[PlateRow]]]:
    plates = defaultdict(list)
    for row in rows:
        plates[row["plate"]].append(row)
    return list(plates.items())


def _build_truncated_table(
    columns: Sequence[str], rows: Sequence[Sequence[object]], caption: str = ""
) -> TableBlock:
    omitted_count = max(0, len(rows) - MAX_TABLE_PLATES)
    caption += " The table plate_status has them all." * bool(omitted_count)
    return TableBlock(columns, rows[:MAX_TABLE_PLATES], caption.strip(), omitted_count)
