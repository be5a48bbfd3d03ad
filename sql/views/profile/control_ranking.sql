-- One row per positive control and feature, best first; empty unless the current profile found
-- several positive controls.
-- rank: The feature's rank for this control: by plates that would pass, then by Z′.
select
    feature_controls.positive_control,
    row_number() over (
        partition by feature_controls.assay, feature_controls.positive_control
        order by
            feature_controls.n_plates_passing desc,
            feature_controls.z_prime desc,
            feature_controls.feature asc
    ) as rank,
    feature_controls.feature,
    feature_controls.n_plates,
    feature_controls.n_plates_passing,
    feature_controls.z_prime,
    feature_controls.control_ks,
    feature_controls.direction,
    feature_controls.assay
from feature_controls
inner join feature_ranking
    on
        feature_controls.feature = feature_ranking.feature
        and feature_controls.assay is not distinct from feature_ranking.assay
where feature_ranking.reason is null
order by feature_controls.assay, feature_controls.positive_control, rank
