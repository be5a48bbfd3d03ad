-- The KS distance between two lists of counts on one grid, given each list's total.
create macro internal.histogram_distance(a, a_total, b, b_total) as finite(
    -- The linter cannot parse a lambda of two parameters.
    -- noqa: disable=PRS,LT01
    struct_extract(
        list_reduce(
            [{ 'diff': p[1] / a_total - p[2] / b_total, 'max': 0e0 } for p in list_zip(a, b)],
            lambda acc, bin: {
                'diff': acc.diff + bin.diff, 'max': greatest(acc.max, abs(acc.diff))
            }
        ),
        'max'
    )
)
