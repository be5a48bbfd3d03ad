-- The mean lifetime α₁τ₁ + α₂τ₂, from amplitudes in any unit; NULL unless their sum is positive.
create macro mean_lifetime(amplitude_1, lifetime_1, amplitude_2, lifetime_2) as case
    when amplitude_1 + amplitude_2 > 0
        then finite(
            (amplitude_1::double * lifetime_1 + amplitude_2::double * lifetime_2)
            / (amplitude_1 + amplitude_2)
        )
end
