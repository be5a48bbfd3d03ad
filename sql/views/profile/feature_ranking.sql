-- One row per feature and assay, best first; empty until `hetdb profile` has run on the current
-- screen.
-- rank: By plates that would pass, then Z′, then QC-KS; NULL for a label such as a well's row.
-- n_plates_passing: Plates that would pass Z′, direction and QC-KS with this readout.
-- z_prime: The plates' median Z′; with several positive controls, that of `positive_control`.
-- control_ks: The plates' median KS distance between the two controls' cells.
-- qc_ks: The plates' median QC-KS: lower is more reproducible.
-- worst_qc_ks: The plates' highest QC-KS.
-- separation_rank: The feature's rank by Z′ alone.
-- reproducibility_rank: The feature's rank by QC-KS alone.
-- qe: The median of the plates' median QE.
-- nnrm: The median of the plates' median nNRM.
-- pct_outliers: The median of the plates' median %OL.
with features as (
    select
        feature_constants.feature,
        feature_constants.assay,
        feature_constants.signal_role,
        feature_constants.normalization,
        feature_constants.positive_control,
        count(*) filter (
            feature_plates.qc_ks <= feature_constants.max_qc_ks
            and (
                feature_plates.z_prime >= feature_constants.min_z_prime
                and feature_plates.is_right_way_round
            )
        ) as n_plates_passing,
        median(feature_plates.z_prime) as z_prime,
        median(feature_plates.control_ks) as control_ks,
        median(feature_plates.qc_ks) as qc_ks,
        max(feature_plates.qc_ks) as worst_qc_ks,
        median(feature_plates.qe) as qe,
        median(feature_plates.nnrm) as nnrm,
        median(feature_plates.pct_outliers) as pct_outliers,
        case
            when max(feature_plates.n_wells) = 0 then 'no well has enough cells with a value'
            -- A well's column number separates the controls perfectly, but measures nothing.
            when count(feature_plates.nnrm) = 0 then 'it does not vary within any well'
            when count(feature_plates.qc_ks) = 0 then 'no control could be compared'
        end as reason
    from feature_constants
    inner join feature_plates
        on
            feature_constants.feature = feature_plates.feature
            and feature_constants.assay is not distinct from feature_plates.assay
    where
        exists (
            select 1 from internal.stage_runs
            inner join internal.profile_inputs
                on stage_runs.fingerprint = profile_inputs.fingerprint
            where stage_runs.stage = 'profile'
        )
    group by all
)

select
    if(reason is null, row_number() over overall_order, null) as rank,
    feature,
    n_plates_passing,
    z_prime,
    control_ks,
    qc_ks,
    worst_qc_ks,
    if(reason is null and z_prime is not null, rank() over separation_order, null)
        as separation_rank,
    if(reason is null, rank() over reproducibility_order, null) as reproducibility_rank,
    qe,
    nnrm,
    pct_outliers,
    signal_role,
    normalization,
    reason,
    assay,
    positive_control
from features
window
    overall_order as (
        partition by assay
        order by reason is not null, n_plates_passing desc, z_prime desc, qc_ks asc, feature asc
    ),
    separation_order as (partition by assay order by reason is not null, z_prime desc),
    reproducibility_order as (partition by assay order by reason is not null, qc_ks asc)
order by rank, feature, assay
