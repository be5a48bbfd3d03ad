-- One row per well of a loaded plate that has cells or is in the plate map.
create table layout (
    plate varchar not null,
    well varchar not null,
    role varchar not null,  -- negative, positive, control (any other), sample or empty.
    treatment varchar,  -- The compound, siRNA or other treatment.
    dose double,  -- The treatment's dose.
    dose_unit varchar,  -- The dose's unit, where the map gives one; molar doses are in µM.
    replicate_group varchar,  -- Names the wells that are replicates of each other.
    is_mapped boolean not null default true  -- Whether a plate map describes the well.
);

-- One row per plate-map file and time that it was given.
create table map_files (
    batch integer not null,  -- Files given together share a number; the highest is the newest.
    position integer not null,  -- The file's place among them.
    path varchar not null,  -- Where the file was read from.
    content varchar not null  -- Its sheets and their rows, as JSON.
);

-- One row per remark on how the plate maps and the control labels were read.
create table layout_notes (
    is_warning boolean not null,  -- Whether something may be amiss.
    note varchar not null  -- The remark.
);

-- One row per well and readout where the readout's own controls give the well another role.
create table readout_roles (
    plate varchar not null,
    well varchar not null,
    readout varchar not null,  -- The readout's name.
    role varchar not null
);

-- One row per well that a reviewer has left out of the controls and every analysis.
create table excluded_wells (
    plate varchar not null,
    well varchar not null
);
