-- One row per well that has cells: its plate's verdict, and why `aggregate` leaves it out, if so.
with assay_verdicts as (
    select
        plate,
        plate_status.assay,
        case
            when bool_or(plate_status.review = 'rejected') then 'rejected'
            when bool_or(plate_status.needs_review) then 'failed'
            when bool_or(plate_status.status = 'failed') then 'accepted'
            when bool_and(plate_status.status = 'passed') then 'passed'
        end as verdict,
        bool_or(analysis_plates.plate is null) as is_left_out
    from stored.plate_status
    left join live.analysis_plates using (plate, readout)
    group by plate, plate_status.assay
)

select
    wells.plate,
    wells.well,
    wells.n_cells,
    assay_wells.assay,
    plate_batches.batch,
    coalesce(assay_verdicts.verdict, 'unchecked') as verdict,
    case
        when assay_wells.assay is null and exists (select 1 from stored.assays) then 'unassigned'
        when assay_verdicts.is_left_out then coalesce(assay_verdicts.verdict, 'unchecked')
        when excluded_wells.well is not null then 'excluded'
    end as omission
from stored.wells
left join stored.assay_wells using (plate, well)
left join stored.excluded_wells using (plate, well)
left join stored.plate_batches using (plate)
left join assay_verdicts
    on
        wells.plate = assay_verdicts.plate
        and assay_wells.assay is not distinct from assay_verdicts.assay
