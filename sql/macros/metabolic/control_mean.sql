-- Over rows of `cells`: the mean of the negative controls of the plate and assay, or of all its
-- cells if it has none, without excluded wells. It is a window, so filter wells outside the select
-- that calls it.
create macro internal.control_mean(cell_value, cell_plate, cell_well) as avg(
    case
        when (cell_plate, cell_well) in (
            select (baseline.baseline_plate, baseline.baseline_well)
            from internal.omi_baseline_wells as baseline
        )
            then finite(cell_value::double)
    end
) over (
    partition by
        cell_plate,
        (
            select renamed.well_assay
            -- Under their stored names, these columns would capture arguments with the same names.
            from (
                select
                    plate as assay_plate,
                    well as assay_well,
                    assay as well_assay
                from internal.assay_wells
            ) as renamed
            where renamed.assay_plate = cell_plate and renamed.assay_well = cell_well
        )
)
