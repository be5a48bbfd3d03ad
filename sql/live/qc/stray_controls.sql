-- One row per plate and readout with control wells nearer the other control's median than theirs.
with wells as (
    select
        plate,
        readout,
        well,
        role,
        raw_mean,
        median(raw_mean) filter (role = 'negative') over plate_wells as negative_median,
        median(raw_mean) filter (role = 'positive') over plate_wells as positive_median
    from stored.well_metrics
    where is_usable_control
    window plate_wells as (partition by plate, readout)
)

select
    plate,
    readout,
    string_agg(well, ', ' order by well) as stray_wells
from wells
where
    (abs(raw_mean - positive_median) - abs(raw_mean - negative_median))
    * if(role = 'negative', -1, 1) > 0
group by plate, readout
