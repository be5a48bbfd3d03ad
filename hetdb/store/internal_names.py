"""Lists what is stored in the schema `internal`: the bookkeeping, and the helper macros."""

# `schema_version` stays in `main`, where an earlier release reads it to reject a newer file.
# So does `cell_data`, because moving a table copies its rows, and `unfiltered_values`, because a
# user's expression names macros without their schema.
_TABLES = """
    all_well_scores analysis_plates assay_parts assay_wells excluded_wells failed_transfers
    filter_distances filter_limits input_files link_shapes linked_files linked_wells load_errors
    loaded_files map_files metric_basis named_references plate_batches plate_events plate_measures
    readout_controls readout_roles reference_candidates reference_distributions
    reference_exclusions reference_pins removed_sources replicate_labels stage_runs
    state_hashes stratum_distances tested_wells verdict_dependencies well_moments
"""
_VIEWS = """
    batch_notes cell_metric_inputs control_kinds control_thresholds histogram_bins
    incomplete_exports last_reviews omi_baseline_wells plate_distributions plate_inputs
    plate_limits plate_load_errors plate_readouts plate_references profile_inputs readout_names
    reference_basis rejected_plates review_scopes screen_notes unassigned_wells verdict_inputs
    well_counts well_values
"""
_MACROS = """
    biexponential component_score component_text control_context control_mean crisp_membership
    finite_mean finite_sd finite_values gain_in_words histogram_distance index_named
    invert_biexponential is_among_lines logicle_ratio mixture_reason most_probable qdd readout_name
    refine_logicle_ratio replicate_context replicate_set robust_sd why_no_z_prime
"""
INTERNAL_NAMES = frozenset(f"{_TABLES} {_VIEWS} {_MACROS}".split())


def get_schema_name(name: str) -> str:
    """Return the schema of hetdb's table, view or macro `name`."""
    return "internal" if name in INTERNAL_NAMES else "main"
