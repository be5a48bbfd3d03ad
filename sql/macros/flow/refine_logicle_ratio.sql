-- One Newton step from r towards the root of ln(r) + k (1 + r).
create macro internal.refine_logicle_ratio(r, k) as (1 + k * r) / (k + exp(k * (1 + r)))
