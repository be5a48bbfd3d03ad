-- The KS distance of normalized values to a readout's signal-control reference. Needs Python.
-- With batches, it is the reference of the first batch.
create macro qc_ks(cell_values, readout_name) as ks_to_reference(cell_values, (
    select
        case
            when count(*) = 0 then error('there is no readout named ' || readout_name)
            else any_value(reference_distributions.content_hash)
        end
    from internal.readout_controls
    left join internal.reference_distributions
        on
            readout_controls.readout = reference_distributions.readout
            and readout_controls.signal_role = reference_distributions.role
            and reference_distributions.earlier_batch is null
    where readout_controls.readout = readout_name
))
