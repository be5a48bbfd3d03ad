-- One row per measurement, compound and assay: its EC50 against the other assays', and its effect.
-- The EC50s are those of the wells' means, and are NULL until `hetdb dose-response` has run.
-- context: What its wells share besides the assay, such as a second agent, or ''.
-- ratio_to: The assay that the ratio refers to: the first in which the compound has an EC50.
-- ec50_ratio: The EC50 over that in ratio_to; above 1, the compound is less potent here.
-- ec50_ratio_low: The start of the ratio's 95% interval; NULL if that end is open.
-- ec50_ratio_high: The end of the ratio's 95% interval; NULL if that end is open.
-- dose: The compound's highest dose in the assay, to which the effect refers.
-- n_wells: The usable wells at that dose.
-- pct_of_control: Their mean, as a percent of the negative controls of their plate and assay.
-- pct_of_control_se: The standard error of that mean between wells; NULL for one well.
-- pct_effect: Their mean, from 0 at those negative controls to 100 at the positive ones.
with highest_doses as (
    select * from assay_effects
    qualify row_number() over (
        partition by readout, treatment, context order by dose desc nulls last, dose_unit asc
    ) = 1
),

contexts as (
    select distinct
        context as full_context,
        shared_context
    from replicate_groups
),

fits as (
    select
        dose_response.readout,
        dose_response.treatment,
        contexts.shared_context,
        dose_response.status,
        dose_response.ec50,
        dose_response.ec50_low,
        dose_response.ec50_high
    from dose_response
    inner join contexts on dose_response.context = contexts.full_context
    where dose_response.measure = 'mean'
),

compared as (
    select
        highest_doses.*,
        fits.* exclude (readout, treatment, shared_context),
        arg_min(
            {
                'assay': highest_doses.assay, 'ec50': fits.ec50,
                'low': fits.ec50_low, 'high': fits.ec50_high
            },
            highest_doses.assay_order
        ) filter (fits.ec50 is not null) over (
            partition by
                highest_doses.measurement, highest_doses.treatment,
                highest_doses.context, highest_doses.dose_unit
        ) as base
    from highest_doses
    left join fits
        on
            highest_doses.readout = fits.readout
            and highest_doses.treatment = fits.treatment
            and highest_doses.context = fits.shared_context
)

select
    measurement,
    treatment,
    context,
    assay,
    time_series,
    assay_time,
    status,
    ec50,
    ec50_low,
    ec50_high,
    dose_unit,
    base['assay'] as ratio_to,
    ec50 / base['ec50'] as ec50_ratio,
    -- The fits are independent, so their log intervals add in quadrature.
    if(assay = base['assay'], null, finite(ec50_ratio * exp(
        -sqrt(pow(ln(ec50 / ec50_low), 2) + pow(ln(base['high'] / base['ec50']), 2))
    ))) as ec50_ratio_low,
    if(assay = base['assay'], null, finite(ec50_ratio * exp(
        sqrt(pow(ln(ec50_high / ec50), 2) + pow(ln(base['ec50'] / base['low']), 2))
    ))) as ec50_ratio_high,
    dose,
    n_wells,
    pct_of_control,
    pct_of_control_se,
    pct_effect,
    readout,
    assay_order
from compared
