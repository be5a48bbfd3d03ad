-- One row per readout and kind of control that the screen's layout has.
select distinct
    readout,
    role
from main.well_roles
where role in ('negative', 'positive')
