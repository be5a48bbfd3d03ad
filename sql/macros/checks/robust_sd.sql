-- 1.4826 × the median absolute deviation of a list's finite values; NULL with fewer than two.
create macro internal.robust_sd(numbers) as case
    when len(internal.finite_values(numbers)) > 1
        then 1.4826 * list_mad(internal.finite_values(numbers))
end
