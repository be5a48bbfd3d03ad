-- The optical redox ratio, NAD(P)H over FAD intensity; NULL where there is no FAD.
create macro redox_ratio(nadh_photons, fad_photons) as case
    when fad_photons > 0 then finite(nadh_photons::double / fad_photons)
end
