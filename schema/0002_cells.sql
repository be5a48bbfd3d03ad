-- One row per plate.
create table plates (
    plate varchar not null,  -- The plate's name or barcode.
    acquired_at timestamp,  -- When it was measured, where the export or the map says.
    loaded_at timestamp not null,  -- When its cells last changed here, in UTC.
    plate_id integer not null,  -- The number under which cell_data keeps its cells.
    fingerprint varchar not null,  -- A hash of the files and options that gave its cells.
    barcode varchar,  -- Its name in the export, which a plate's timepoints or planes share.
    variant varchar,  -- The timepoint, plane or population that its name adds to the barcode.
    repeats varchar  -- Its timepoint, plane, population and measurement, as JSON.
);

-- One row per well that has cells.
create table wells (
    plate varchar not null,
    well varchar not null,  -- The well, spelled A01, or the sample's name where there are none.
    n_cells bigint not null  -- How many cells were loaded.
);

-- One row per cell, as stored; query the view `cells` instead.
create table cell_data (
    -- A number, because DuckDB skips rows by only the first few letters of a name.
    plate_id integer not null,
    well varchar not null,
    field varchar,  -- The image or site within the well.
    source_id bigint not null,  -- The source of the cell; with source_row, the cell's key.
    source_row bigint not null  -- The cell's place in its source.
);

-- One row per exported column of `cells`.
create table cell_columns (
    name varchar not null,  -- Its name in `cells`.
    exported_name varchar not null  -- Its name in the export, which differs if it collided.
);

-- One row per export and plate that it brought cells to: where each cell came from.
create table sources (
    source_id bigint not null,
    plate varchar not null,
    path varchar not null,  -- The file, or the folder of files that were joined.
    program varchar not null,  -- The program that wrote it, or else its format.
    n_cells bigint not null,
    n_replaced bigint not null,  -- How many more it had, which another file has replaced.
    acquired_at timestamp,
    content_hash varchar not null,  -- A hash of its bytes.
    read_options varchar not null,  -- The options with which it was read, as JSON.
    is_linked boolean not null  -- Whether its cells stay in the file, uncopied.
);

-- One row per file that was loaded in full, so that it is not read again until it changes.
create table loaded_files (
    file varchar not null,  -- The file.
    path varchar not null,
    stamp varchar not null,  -- Its size and the time of its last change.
    read_options varchar not null,
    plate_option varchar  -- The name that --plate gave it.
);

-- One row per layout of columns that some linked Parquet files share.
create table link_shapes (
    shape_id bigint not null,  -- A hash of the layout.
    definition varchar not null  -- The SQL of its key, its field and each column, as JSON.
);

-- One row per linked file and plate: how the file was when it was linked.
create table linked_files (
    source_id bigint not null,
    shape_id bigint not null,
    file varchar not null,
    size bigint not null,  -- Its size in bytes.
    modified bigint not null  -- When it last changed, in microseconds since 1970.
);

-- One row per linked file, plate and spelling of a well.
create table linked_wells (
    source_id bigint not null,
    shape_id bigint not null,
    file_position bigint,  -- The file's place in the list that `cells` reads; NULL if it is gone.
    row_key varchar not null,  -- What the file's rows of this well have in their key columns.
    plate varchar not null,
    well varchar not null,
    field varchar,
    n_cells bigint not null
);
