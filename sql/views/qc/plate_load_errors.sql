-- One row per plate with an export that could not be loaded, whether or not it has earlier cells.
-- plate: The plate; its barcode if it was never loaded; the file's name if that is unknown too.
-- load_error: Why its newest export could not be loaded.
-- is_loaded: Whether the plate has cells from an earlier load.
select
    coalesce(plates.plate, load_errors.barcode, load_errors.file_name) as plate,
    min(load_errors.message) as load_error,
    bool_or(plates.plate is not null) as is_loaded
from internal.load_errors
left join main.plates on load_errors.barcode = coalesce(plates.barcode, plates.plate)
group by all
