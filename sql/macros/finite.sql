-- The number, or NULL if it is NaN or infinite.
create macro finite(number) as case when isfinite(number) then number end
