-- Combines a list of memberships by their arithmetic mean, skipping NULLs.
create macro fuzzy_mean(memberships) as list_avg(memberships::double[])
