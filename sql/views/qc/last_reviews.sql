-- One row per plate and readout that has been reviewed: the latest decision that covers it.
select
    review_scopes.plate,
    review_scopes.readout,
    reviews.decision,
    reviews.reviewer,
    reviews.reason,
    reviews.cells_fingerprint,
    reviews.known_failures
from internal.review_scopes
inner join main.reviews on review_scopes.review_id = reviews.review_id
qualify
    reviews.review_id
    = max(reviews.review_id) over (partition by review_scopes.plate, review_scopes.readout)
