-- A membership function that rises quadratically from 0 at `at_zero` to 1 at `at_one`.
create macro convex_membership(x, at_zero, at_one) as
pow(internal.crisp_membership(x, at_zero, at_one), 2)
