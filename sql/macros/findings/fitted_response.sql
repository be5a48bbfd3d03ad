-- The fitted response at `at_dose`, given the bottom, top, ec50, hill and direction of a row of
-- dose_response.
create macro fitted_response(at_dose, lower, upper, half_dose, slope, way) as finite(
    lower + (upper - lower)
    / (1 + pow(half_dose / at_dose, case way when 'up' then slope else -slope end))
)
