-- Quantile-dependent deviation: the mean of |stratum mean − overall mean| / overall SD.
create macro internal.qdd(stratum_means, overall_mean, overall_sd) as finite(
    internal.finite_mean(list_transform(stratum_means, lambda x: abs(x - overall_mean)))
    / overall_sd
)
