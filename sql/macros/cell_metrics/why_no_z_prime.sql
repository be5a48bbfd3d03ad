-- Why two lists of control wells' means give no Z′, or NULL if they give one.
create macro internal.why_no_z_prime(a, b) as case
    when least(coalesce(len(a), 0), coalesce(len(b), 0)) < 2
        then 'fewer than 2 wells of a control have enough cells'
    when z_prime(a, b) is null then 'the controls have the same mean'
end
