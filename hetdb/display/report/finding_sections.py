"""Report sections for hits, dose responses, well scores, treatments and shape classes."""

from collections.abc import Iterator

from hetdb.display.plots import dose_response, hits, shapes, targets
from hetdb.display.report.blocks import (
    MAX_RESULT_ROWS,
    Block,
    FigureBlock,
    Section,
    query_table_block,
)
from hetdb.store.settings import read_settings
from hetdb.store.statements import (
    Connection,
    fetch_column,
    fetch_records,
    fetch_scalar,
    quote_identifier,
    read_column_types,
)

_HITS_SQL = """
    select if(treatment is null, split_part(wells, ', ', 1), replicate_group) as treatment,
        {map_columns} readout, hit, concat_ws(
            ', ', change,
            if(has_cell_loss and measurement != 'cell_count', 'with cell loss', null)
        ) as change,
        if(n_wells > 4, concat(split_part(wells, ', ', 1), ' and ', n_wells - 1, ' more'), wells)
            as wells,
        pct_shift as "% change", mean_z as "mean z", if(hit = 'mean', mean_q, shape_q) as q
    from hits where readout = ? order by strength_rank, hit
"""
_COUNT_READOUT_SQL = """
    select readout_name('cell_count', assay) from readouts
    where readout = ? and measurement != 'cell_count'
"""
_TARGETS_SQL = f"""
    select concat_ws(', ', target, nullif(context, '')) as target, direction, score, q,
        n_reagents as reagents, n_active_reagents as active,
        concat_ws('; ', if(has_cell_loss, 'with cell loss', null), reason) as note
    from target_hits as called where readout = ? and is_hit order by {targets.TARGET_ORDER_SQL}
"""
_CANDIDATES_SQL = """
    select if(treatment is null, wells, replicate_group) as treatment, n_wells as wells,
        mean_shift as shift, mean_z as "mean z", mean_q as q
    from hit_candidates where readout = ? order by place
"""
_STATUS_COUNTS_SQL = """
    select concat(count(*), ' ', replace(status, '_', ' ')) from dose_response
    where readout = ? and measure = 'mean' group by status order by count(*) desc, status
"""
_CURVES_SQL = """
    select concat_ws(
        if(second_agent is null, ', ', ' '), coalesce(treatment, 'unnamed'), nullif(context, '')
    ) as compound,
        on_mean.status, on_mean.ec50 as "EC50", on_mean.ec50_low as "from",
        on_mean.ec50_high as "to", on_mean.hill as "Hill", on_mean.v_factor as "V-factor",
        on_mean.max_effect as "max effect", on_mean.auc as "AUC",
        on_active.ec50 as "EC50 of %Active"
    from (from dose_response where measure = 'mean') as on_mean
    inner join (
        select readout, treatment as name, context, ec50 from dose_response where measure != 'mean'
    ) as on_active using (readout, context)
    where readout = ? and treatment is not distinct from name and rss is not null
    order by status != 'fitted', status = 'flat', on_mean.ec50, compound
"""
_RULES_SQL = """
    select condition, shape_class as class, n_wells as "training wells", pct_right as "% right"
    from shape_rules where readout = ? order by shape_class, leaf
"""
_IMPORTANCES_SQL = """
    select model, max(importance) filter (index_name = 'qe') as "QE",
        max(importance) filter (index_name = 'nnrm') as "nNRM",
        max(importance) filter (index_name = 'pct_outliers') as "%OL"
    from shape_importances where readout = ? and shape_class is null group by model order by model
"""


def build_sections(con: Connection, readout: str) -> Iterator[Section]:
    """Yield a section for each analysis that is enabled in `[findings]` and has content."""
    settings = read_settings(con).findings
    analyses = (
        (settings.hits, "Hits", _build_hit_blocks),
        (settings.dose_response, "Dose-response", _build_dose_response_blocks),
        (settings.scores, "Well scores", _build_score_blocks),
        (settings.treatments, "Treatments", _build_treatment_blocks),
        (settings.shapes, "Shapes of distributions", _build_shape_blocks),
    )
    builders = {title: builder for is_enabled, title, builder in analyses if is_enabled}
    if builders and not _has_rows(con, "analysis_plates", readout):
        message = "Nothing was analysed: every plate is failed, rejected or not validated."
        if _has_rows(con, "plate_status", readout, "needs_review"):
            message += " --include-failed keeps the failed plates that nobody has rejected."
        yield Section("Findings", [message])
        return
    for title, build_blocks in builders.items():
        if blocks := list(build_blocks(con, readout)):
            yield Section(title, blocks)


def _has_rows(con: Connection, relation: str, readout: str, condition: str = "true") -> bool:
    query = f"select exists (from {relation} where readout = ? and {condition})"
    return bool(fetch_scalar(con, query, readout))


def _build_result_table(con: Connection, query: str, readout: str, caption: str) -> Iterator[Block]:
    table = query_table_block(con, query, readout, caption=caption, max_rows=MAX_RESULT_ROWS)
    if table.rows:
        yield table


def _list_map_columns(con: Connection) -> list[str]:
    """Return the quoted names of the maps' own columns that add to the hits' treatment and dose."""
    names = [quote_identifier(name) for name in read_column_types(con, "replicate_labels")][1:]
    query = """
        select (
            select min({0}) < max({0})
            from replicate_labels semi join hit_tests using (replicate_group)
        ) and exists (
            from hits where {0}::varchar != coalesce(treatment, '')
                and try_cast({0} as double) is distinct from coalesce(dose, 'nan')
        )
    """
    return [name for name in names if fetch_scalar(con, query.format(name))]


def _build_hit_blocks(con: Connection, readout: str) -> Iterator[Block]:
    yield from fetch_column(con, "select note from hit_summary where readout = ?", readout)
    if _has_rows(con, "hit_tests", readout):
        yield FigureBlock(
            hits.draw_hits(con, readout),
            "One point for each treatment and dose; the strongest hits are labelled."
            + " Hits by shape alone are what the mean misses."
            * _has_rows(con, "hit_tests", readout, "shape_z is not null"),
        )
    if _has_rows(con, "hits", readout):
        yield FigureBlock(hits.draw_hit_distributions(con, readout), "The strongest hits' cells.")
    caption = "The hits, the strongest of each kind first; q is the false discovery rate."
    query = _HITS_SQL.format(map_columns="".join(f"{name}, " for name in _list_map_columns(con)))
    yield from _build_result_table(con, query, readout, caption)
    for count_readout in fetch_column(con, _COUNT_READOUT_SQL, readout):
        caption = "The hits on the number of cells, the strongest first."
        yield from _build_result_table(con, query, count_readout, caption)
    if _has_rows(con, "target_hits", readout, "q is not null"):
        yield FigureBlock(
            targets.draw_targets(con, readout),
            "The most significant targets. A point is a reagent; its line spans its wells.",
        )
    caption = "Targets that are hits; score is the z of the second strongest reagent."
    yield from _build_result_table(con, _TARGETS_SQL, readout, caption)
    caption = "Not hits, but the largest shifts on which replicates do not disagree."
    yield from _build_result_table(con, _CANDIDATES_SQL, readout, caption)


def _build_dose_response_blocks(con: Connection, readout: str) -> Iterator[Block]:
    if not _has_rows(con, "dose_response", readout, "rss is not null"):
        query = "select mode(reason) from dose_response where readout = ? and measure = 'mean'"
        reason = fetch_scalar(con, query, readout) or "no sample has a dose (see --dose-column)"
        yield f"No compound has a curve: {reason}."
        return
    yield f"Curves of the mean: {', '.join(fetch_column(con, _STATUS_COUNTS_SQL, readout))}."
    yield FigureBlock(
        dose_response.draw_dose_response(con, readout, most=3),
        "The most potent compounds. A point is a well; the band is the EC50's 95% interval.",
    )
    has_positions = f"measure = 'mean' and status in {dose_response.POSITIONED_STATUSES}"
    if _has_rows(con, "dose_response", readout, has_positions):
        yield FigureBlock(
            dose_response.draw_dose_distributions(con, readout),
            "Cells at the dose nearest the IC50 (~), at the next doses (<, >) and beyond (<<, >>). "
            "A peak that slides is a graded response; one that shrinks in place is all or none.",
        )
    yield from _build_result_table(con, _CURVES_SQL, readout, "The curves, most potent first.")


def _build_score_blocks(con: Connection, readout: str) -> Iterator[Block]:
    if _has_rows(con, "well_scores", readout, "robust_z is not null"):
        baseline = fetch_scalar(con, "select any_value(baseline) from all_well_scores")
        baseline_label = "negative controls" if baseline == "negative" else "sample wells"
        caption = f"Each well's robust z-score against its plate's {baseline_label}."
        yield FigureBlock(hits.draw_scores(con, readout), caption)


def _build_treatment_blocks(con: Connection, readout: str) -> Iterator[Block]:
    if _has_rows(con, "treatments", readout):
        yield FigureBlock(
            hits.draw_treatments(con, readout),
            "Replicate wells' cells, pooled. Treatments with one mean can differ in spread (QE), "
            "normality (nNRM) and outliers (%OL).",
        )


def _build_shape_blocks(con: Connection, readout: str) -> Iterator[Block]:
    if not _has_rows(con, "shape_classes", readout):
        return
    yield FigureBlock(
        shapes.draw_shape_classes(con, readout), "Wells clustered by their histograms."
    )
    models = fetch_records(con, "from shape_models where readout = ? order by model", readout)
    for model in models:
        yield (
            f"From the three indices alone, the {model['model']} names the class of "
            f"{model['held_out_accuracy']:.0f}% of the wells in held-out {model['held_out']} (the "
            f"commonest class: {model['majority_accuracy']:.0f}%). With its training wells, as the "
            f"paper's {model['paper_accuracy']:.0f}% is counted, it reaches "
            f"{model['overall_accuracy']:.0f}%."
        )
    if models:
        yield FigureBlock(
            shapes.draw_shape_confusion(con, readout), "Wells by class and prediction."
        )
        caption = "Points of accuracy that are lost when an index is shuffled."
        yield query_table_block(con, _IMPORTANCES_SQL, readout, caption=caption)
        yield query_table_block(con, _RULES_SQL, readout, caption="The tree's rules.")
    if _has_rows(con, "analysis_wells", readout, "qe + nnrm is not null"):
        yield FigureBlock(
            shapes.draw_distribution_matrix(con, readout, n=8, m=6),
            "Wells binned by QE and nNRM: each bin's pooled histogram, and its number of wells.",
        )
