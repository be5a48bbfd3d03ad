-- The mean of a list's finite elements.
create macro internal.finite_mean(numbers) as finite(list_avg(internal.finite_values(numbers)))
