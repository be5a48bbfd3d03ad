-- A well's row, from 1; NULL for a name that is not a well.
create macro well_row(well_name) as case
    when regexp_full_match(well_name, '[A-Z][0-9]{2}') then ascii(well_name) - 64
    when regexp_full_match(well_name, 'A[A-Z][0-9]{2}') then ascii(well_name[2]) - 38
end
