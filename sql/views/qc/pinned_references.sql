-- One row per readout and plate of a pinned reference that is in force. A pin lapses if the
-- readout is redefined or gains a kind of control, and named reference plates override it.
with named_batches as (
    select
        readout,
        plate_readouts.batch_order
    from internal.named_references
    inner join internal.plate_readouts using (plate, readout)
),

lapsed as (
    select reference_pins.readout
    from internal.reference_pins
    inner join internal.control_kinds on reference_pins.readout = control_kinds.readout
    where
        control_kinds.role is distinct from reference_pins.signal_role
        and control_kinds.role is distinct from reference_pins.background_role
),

pins as (
    select
        reference_pins.readout,
        reference_pins.plate,
        reference_pins.pinned_at,
        plate_readouts.batch_order,
        reference_pins.cells_fingerprint = plates.fingerprint as is_unchanged
    from internal.reference_pins
    inner join plates on reference_pins.plate = plates.plate
    semi join readouts
        on
            reference_pins.readout = readouts.readout
            and reference_pins.expression = readouts.expression
    inner join internal.plate_readouts
        on
            reference_pins.plate = plate_readouts.plate
            and reference_pins.readout = plate_readouts.readout
    anti join internal.rejected_plates
        on
            reference_pins.plate = rejected_plates.plate
            and reference_pins.readout = rejected_plates.readout
    anti join named_batches
        on
            reference_pins.readout = named_batches.readout
            and plate_readouts.batch_order = named_batches.batch_order
    anti join lapsed on reference_pins.readout = lapsed.readout
    where setting('checks.auto_pin')::boolean or not reference_pins.is_automatic
)

select
    readout,
    plate,
    pinned_at
from pins
-- A plate with new cells is left out until it has passed against the others.
qualify is_unchanged = bool_or(is_unchanged) over (partition by readout, batch_order)
