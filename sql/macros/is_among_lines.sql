-- Whether every line of `some_lines` is a line of `all_lines`. NULL has no lines.
create macro internal.is_among_lines(some_lines, all_lines) as
some_lines is null
or list_has_all(string_split(coalesce(all_lines, ''), chr(10)), string_split(some_lines, chr(10)))
