-- The ratio r of the logicle's two exponents: the root of ln(r) + k (1 + r), for k = w ln(10) / 2.
-- The steps are nested, because DuckDB would repeat a list_reduce of constants for every cell.
create macro internal.logicle_ratio(k) as internal.refine_logicle_ratio(
    internal.refine_logicle_ratio(internal.refine_logicle_ratio(exp(-k * (1 + exp(-k))), k), k), k
)
