-- One row per well for which a liquid handler's report lists a failed transfer.
create table failed_transfers (
    plate varchar not null,
    well varchar not null,
    reason varchar not null  -- The instrument's message, or the volume that was transferred.
);

-- The context without the second agent, which a combination shares with its controls.
alter table replicate_groups add column control_context varchar;
-- The group with the second agent alone, which is dose zero of this group's curve.
alter table replicate_groups add column zero_dose_group varchar;

alter table replicate_groups add column second_agent varchar;  -- A combination's other agent.
alter table replicate_groups add column second_dose double;  -- The second agent's dose.
alter table replicate_groups add column second_dose_unit varchar;  -- Its unit, as in dose_unit.

alter table treatments add column second_agent varchar;  -- A combination's other agent.
alter table treatments add column second_dose double;  -- The second agent's dose.
alter table treatments add column second_dose_unit varchar;  -- Its unit, as in dose_unit.

alter table hit_tests add column second_agent varchar;  -- A combination's other agent.
alter table hit_tests add column second_dose double;  -- The second agent's dose.
alter table hit_tests add column second_dose_unit varchar;  -- Its unit, as in dose_unit.

alter table dose_response add column second_agent varchar;  -- A combination's other agent.
alter table dose_response add column second_dose double;  -- The second agent's dose.
alter table dose_response add column second_dose_unit varchar;  -- Its unit, as in dose_unit.

-- The next refresh resolves the layout again, which finds the second agents.
delete from stage_runs
where stage = 'layout';
