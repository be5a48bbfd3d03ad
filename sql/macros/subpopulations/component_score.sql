-- The logarithm of a component's weighted density at `cell_value`, without the terms that are
-- equal for all components.
create macro internal.component_score(cell_value, mixture_family, part) as coalesce(
    ln(part.weight / part.scale) - pow(
        (
            case
                when mixture_family = 'normal' then cell_value
                when cell_value > 0 then ln(cell_value)
            end - part.location
        ) / part.scale,
        2
    ) / 2,
    '-infinity'::double
)
