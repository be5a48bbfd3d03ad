-- SSMD of two controls' lists of well means, from their medians and scaled MADs.
create macro robust_ssmd(a, b) as finite(
    (list_median(internal.finite_values(a)) - list_median(internal.finite_values(b)))
    / sqrt(pow(internal.robust_sd(a), 2) + pow(internal.robust_sd(b), 2))
)
