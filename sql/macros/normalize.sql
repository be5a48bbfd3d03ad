-- A raw value on the normalized scale, by the stored constants of its plate and readout.
create macro normalize(raw_value, plate_name, readout_name) as finite(raw_value) * (
    select constants.scale from plate_constants as constants
    where
        constants.plate = plate_name
        and constants.readout = (
            select
                case
                    when count(*) = 0 then error('there is no readout named ' || readout_name)
                    else readout_name
                end
            from readouts as defined_readouts
            where defined_readouts.readout = readout_name
        )
) + (
    select constants.shift from plate_constants as constants
    where constants.plate = plate_name and constants.readout = readout_name
)
