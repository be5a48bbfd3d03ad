-- The inverse of the logicle, unscaled, at u >= 0 above its zero, for the ratio of exponents r.
create macro internal.biexponential(u, r) as exp(u) - 1 + (1 - exp(-r * u)) / (r * r)
