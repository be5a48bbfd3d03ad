-- The standard deviation (n − 1) of a list's finite elements.
create macro internal.finite_sd(numbers) as
finite(list_stddev_samp(internal.finite_values(numbers)))
