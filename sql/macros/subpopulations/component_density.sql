-- The weighted density at `at_value` of a row of well_components or treatment_components. The sum
-- over a mixture's components is its fitted density.
create macro component_density(at_value, of_family, of_weight, of_location, of_scale) as exp(
    internal.component_score(
        at_value, of_family, { 'weight': of_weight, 'location': of_location, 'scale': of_scale }
    )
) / sqrt(2 * pi()) / if(of_family = 'normal' or at_value <= 0, 1, at_value)
