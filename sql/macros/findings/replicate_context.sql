-- What a replicate group's wells share besides treatment and dose (timepoint, cell line), or ''.
create macro internal.replicate_context(its_treatment, its_group) as coalesce((
    select renamed.group_context
    -- Under their stored names, these columns would capture arguments with the same names.
    from (
        select
            replicate_group as group_name,
            treatment as group_treatment,
            context as group_context
        from replicate_groups
    ) as renamed
    where
        renamed.group_name = its_group
        and renamed.group_treatment is not distinct from its_treatment
), '')
