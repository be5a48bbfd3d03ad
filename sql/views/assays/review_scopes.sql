-- One row per decision on a plate, and readout that it covers.
select
    reviews.review_id,
    reviews.plate,
    plate_readouts.readout
from main.reviews
inner join internal.plate_readouts on reviews.plate = plate_readouts.plate
where reviews.well is null and (reviews.assay is null or reviews.assay = plate_readouts.assay)
union
-- A rejection follows its wells, so it still applies if the assays are renamed or redefined.
select
    rejected.review_id,
    rejected.plate,
    well_roles.readout
from (
    select
        review_id,
        plate,
        unnest(string_split(judged_wells, chr(10))) as well
    from main.reviews
    where decision = 'rejected'
) as rejected
inner join main.well_roles on rejected.plate = well_roles.plate and rejected.well = well_roles.well
