-- The list without its NULL, NaN and infinite elements.
create macro internal.finite_values(numbers) as
list_filter(numbers::double[], lambda x: isfinite(x))
