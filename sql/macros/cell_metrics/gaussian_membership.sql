-- A bell-shaped membership function: 0.05 at `at_low` and at `at_high`, and 1 midway.
create macro gaussian_membership(x, at_low, at_high) as finite(
    exp(-ln(20) * pow((2 * x::double - at_low - at_high) / (at_high - at_low), 2))
)
