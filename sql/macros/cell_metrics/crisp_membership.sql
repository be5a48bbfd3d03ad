-- A membership function that is linear from 0 at `at_zero` to 1 at `at_one`, and constant outside.
create macro internal.crisp_membership(x, at_zero, at_one) as case
    when isfinite((x::double - at_zero) / (at_one - at_zero))
        then greatest(0, least(1, (x::double - at_zero) / (at_one - at_zero)))
end
