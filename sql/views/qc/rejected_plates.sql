-- One row per plate and readout that a reviewer has rejected, and whose cells are still the same.
select
    last_reviews.plate,
    last_reviews.readout
from internal.last_reviews
inner join main.plates on last_reviews.plate = plates.plate
where last_reviews.decision = 'rejected' and last_reviews.cells_fingerprint = plates.fingerprint
