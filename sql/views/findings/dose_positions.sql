-- One row per readout, compound and dose above zero: its position relative to the IC50 of the mean.
-- dose_steps: How many tested doses it lies above the one nearest the IC50; NULL with no IC50.
-- dose_position: ~ for the nearest dose, < and > for its neighbours, << and >> beyond them.
with doses as (
    select distinct
        readout,
        treatment,
        internal.replicate_context(treatment, replicate_group) as context,
        dose
    from analysis_wells
    where dose > 0 and role not in ('negative', 'empty')
),

ranked as (
    select
        doses.readout,
        doses.treatment,
        doses.context,
        doses.dose,
        fits.status,
        abs(ln(doses.dose / fits.ec50)) as log_distance,
        row_number() over (
            partition by doses.readout, doses.treatment, doses.context order by doses.dose
        ) as dose_rank
    from doses
    inner join dose_response as fits
        on
            doses.readout = fits.readout
            and doses.treatment is not distinct from fits.treatment
            and doses.context = fits.context
    where fits.measure = 'mean'
),

offsets as (
    select
        readout,
        treatment,
        context,
        dose,
        log_distance,
        -- An IC50 beyond the doses is at least one step beyond them.
        dose_rank - case status
            when 'above_range' then max(dose_rank) over dose_series + 1
            when 'below_range' then 0
            else arg_min(dose_rank, log_distance) over dose_series
        end as steps
    from ranked
    window dose_series as (partition by readout, treatment, context)
)

select
    readout,
    treatment,
    context,
    dose,
    case when log_distance is not null then steps::int end as dose_steps,
    case
        when steps is not null then ['<<', '<', '~', '>', '>>'][3 + greatest(-2, least(2, steps))]
    end as dose_position
from offsets
