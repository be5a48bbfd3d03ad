-- The strictly standardized mean difference: (mean a − mean b) / √(SD a² + SD b²).
create macro ssmd(a, b) as finite(
    (internal.finite_mean(a) - internal.finite_mean(b))
    / sqrt(pow(internal.finite_sd(a), 2) + pow(internal.finite_sd(b), 2))
)
