-- The name of the readout of a measurement in an assay, as in `pSTAT3 [U2OS]`.
create macro internal.readout_name(measurement_name, assay_name) as
measurement_name || coalesce(' [' || assay_name || ']', '')
