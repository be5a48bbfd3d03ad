-- A decreasing sigmoid membership function: 0.95 at `at_low`, 0.5 midway and 0.05 at `at_high`.
create macro falling_sigmoid(x, at_low, at_high) as rising_sigmoid(x, at_high, at_low)
