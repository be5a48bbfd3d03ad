-- The logicle transform of x (Parks, Roederer and Moore 2006), which is 1 at the top of scale t.
-- It spans m decades, w of them nearly linear, and a more below zero. NULL for invalid parameters.
create macro logicle(x, t := 262144, w := 0.5, m := 4.5, a := 0) as case
    when
        isfinite(x::double) and t > 0 and m > 0 and w between 0 and m / 2
        and a between -w and m - 2 * w
        then finite((
            a + w + sign(x) / ln(10) * internal.invert_biexponential(
                abs(x::double) / t
                * internal.biexponential((m - w) * ln(10), internal.logicle_ratio(w * ln(10) / 2)),
                internal.logicle_ratio(w * ln(10) / 2)
            )
        ) / (m + a))
end
