-- A component's weight and mean as text, such as "12% at 1530".
create macro internal.component_text(of_weight, of_mean) as format(
    '{:g}% at {:g}', round(100 * of_weight, if(of_weight between 0.01 and 0.99, 0, 1)),
    printf('%.4g', of_mean)::double
)
