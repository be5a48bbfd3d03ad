-- The inverse hyperbolic sine of x / cofactor: linear near 0 and logarithmic beyond the cofactor.
-- The usual cofactor is 150 for fluorescence and 5 for mass cytometry. NULL unless it is positive.
create macro arcsinh(x, cofactor := 150) as case
    when cofactor > 0 then finite(asinh(x::double / cofactor))
end
