-- Combines a list of memberships by their maximum (the fuzzy OR), skipping NULLs.
create macro fuzzy_max(memberships) as list_max(memberships::double[])
