-- Z′ of two controls' lists of well means: 1 − 3 (SD a + SD b) / |mean a − mean b|.
create macro z_prime(a, b) as finite(
    1 - 3 * (internal.finite_sd(a) + internal.finite_sd(b))
    / abs(internal.finite_mean(a) - internal.finite_mean(b))
)
