-- A well's column, from 1; NULL for a name that is not a well.
create macro well_column(well_name) as case
    when regexp_full_match(well_name, 'A?[A-Z][0-9]{2}') then right(well_name, 2)::int
end
