-- Z′ of two controls' lists of well means, from their medians and scaled MADs.
create macro robust_z_prime(a, b) as finite(
    1 - 3 * (internal.robust_sd(a) + internal.robust_sd(b))
    / abs(list_median(internal.finite_values(a)) - list_median(internal.finite_values(b)))
)
