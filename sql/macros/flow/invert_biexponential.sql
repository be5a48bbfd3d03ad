-- The u at which biexponential(u, r) is z >= 0.
-- The function is convex, so Newton's method converges from the start, which is an upper bound.
create macro internal.invert_biexponential(z, r) as list_reduce(  -- noqa: PRS
    range(7)::double[],
    lambda u, _: u - (internal.biexponential(u, r) - z) / (exp(u) + exp(-r * u) / r),
    least(ln(1 + z), z / (1 + 1 / r))
)
