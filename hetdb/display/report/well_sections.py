"""The report's section on flagged and excluded wells."""

from collections.abc import Iterator

from hetdb.display.plots.qc.readout_data import ReadoutData
from hetdb.display.report.blocks import Block, Section, query_table_block
from hetdb.errors import format_list
from hetdb.store.statements import fetch_column

_OMITTED_PLATES_SQL = """
    select plate from plate_status anti join analysis_plates using (plate, readout)
    where readout = $1 and (needs_review or review = 'rejected' or load_error is not null)
"""
# If the omitted plates hold half of a replicate set, they determine the median from which a
# `replicate_outlier` differs. The fault may then be theirs.
_FLAGS_SQL = """(
    with replicates as (
        select plate, well, role, avg(list_contains($2::varchar[], plate)::integer) over (
            partition by replicate_group, role, is_usable
        ) as omitted_fraction
        from well_metrics
        inner join (select plate, well, replicate_group from layout) using (plate, well)
        where readout = $1
    )
    select *, flag = 'replicate_outlier' and omitted_fraction >= 0.5 as is_ambiguous
    from well_flags inner join replicates using (plate, well)
    where readout = $1 and not list_contains($2::varchar[], plate)
)"""
_WELL_FLAGS_SQL = f"""
    select plate as "Plate", well as "Well", role as "Role", reason as "What is amiss"
    from {_FLAGS_SQL} where not is_ambiguous
    order by flag != 'replicate_outlier', flag != 'qc_ks', plate, well
"""
_AMBIGUOUS_WELLS_SQL = f"""
    select plate || ' ' || well from {_FLAGS_SQL} where is_ambiguous order by observed desc, 1
"""
_OMITTED_COUNTS_SQL = """
    select format('{} ({:,})', plate, count(distinct well)) from well_flags
    where readout = $1 and list_contains($2::varchar[], plate) group by plate order by plate
"""
_EXCLUDED_WELLS_SQL = """
    select plate as "Plate", well as "Well", reviewer as "Excluded by", reason as "Why"
    from reviews semi join excluded_wells using (plate, well)
    semi join (from well_metrics where readout = ?) using (plate, well)
    qualify review_id = max(review_id) over (partition by plate, well)
    order by plate, well
"""


def build_well_section(readout: ReadoutData, max_rows: int) -> Iterator[Section]:
    """Yield the flagged and the excluded wells. Omitted plates' flags are only counted."""
    con, name = readout.con, readout.name
    omitted_plates = fetch_column(con, _OMITTED_PLATES_SQL, name)
    caption = "From well_flags. Only “hetdb review” excludes a well."
    flags = query_table_block(
        con, _WELL_FLAGS_SQL, name, omitted_plates, caption=caption, max_rows=max_rows
    )
    blocks: list[Block] = [flags] if flags.rows else []
    if wells := fetch_column(con, _AMBIGUOUS_WELLS_SQL, name, omitted_plates):
        blocks.append(
            "These wells differ from replicates on failed or rejected plates, so the fault may be "
            f"on those plates: {format_list(wells, 12)}."
        )
    if counts := fetch_column(con, _OMITTED_COUNTS_SQL, name, omitted_plates):
        blocks.append(
            "The table well_flags has the flagged wells of the plates that the analyses leave "
            f"out: {format_list(counts, 20)}."
        )
    caption = "Excluded from the controls and every analysis."
    excluded = query_table_block(con, _EXCLUDED_WELLS_SQL, name, caption=caption, max_rows=max_rows)
    if blocks := blocks + [excluded] * bool(excluded.rows):
        yield Section("Wells to look at", blocks)
