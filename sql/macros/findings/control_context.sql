-- What a replicate group shares with its controls: its context without any second agent, or ''.
create macro internal.control_context(its_treatment, its_group) as coalesce((
    select renamed.group_context
    -- Under their stored names, these columns would capture arguments with the same names.
    from (
        select
            replicate_group as group_name,
            control_context as group_context
        from replicate_groups
    ) as renamed
    where renamed.group_name = its_group
), internal.replicate_context(its_treatment, its_group))
