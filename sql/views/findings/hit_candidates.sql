-- One row per readout and set of replicate wells that is not a hit but among the five largest
-- shifts of the mean; only for readouts with fewer than five hits on which replicates agree.
-- place: Its rank among them, from 1.
with readouts_with_few_hits as (
    select * from hit_tests
    where measurement != 'cell_count'
    qualify count(hit) filter (replicates_agree) over (partition by readout) < 5
)

select
    readout,
    replicate_group,
    treatment,
    dose,
    wells,
    n_wells,
    replicates_agree,
    mean_shift,
    mean_z,
    mean_q,
    row_number() over (partition by readout order by abs(mean_z) desc, replicate_group) as place
from readouts_with_few_hits
where hit is null and mean_z is not null and coalesce(replicates_agree, true)
qualify place <= 5
