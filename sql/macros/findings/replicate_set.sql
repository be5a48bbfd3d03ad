-- A well's replicate group or, for a well that is in no plate map, its plate and well.
create macro internal.replicate_set(its_group, its_plate, its_well) as coalesce(
    its_group, its_plate || ' ' || its_well
)
