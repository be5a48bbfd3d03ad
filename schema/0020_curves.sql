-- The area between the doses' means and the baseline, over log10 dose. The baseline is the mean at
-- dose zero, or at the lowest dose if there is none.
alter table dose_response add column auc double;
-- The largest difference of a dose's mean from that baseline, with its sign.
alter table dose_response add column max_effect double;
alter table dose_response add column max_effect_dose double;  -- The dose of that difference.

comment on column dose_response.status is
'fitted or uncertain, which have an EC50; or why there is none: flat, not_sigmoid, toxic, ...';
