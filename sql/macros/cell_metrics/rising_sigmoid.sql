-- An increasing sigmoid membership function: 0.05 at `at_low`, 0.5 midway and 0.95 at `at_high`.
create macro rising_sigmoid(x, at_low, at_high) as finite(
    1 / (1 + exp(ln(19) * (at_low + at_high - 2 * x::double) / (at_high - at_low)))
)
