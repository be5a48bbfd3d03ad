-- The index (from 1) and the posterior probability of the highest of three log scores; NULL if
-- `score_1` is NULL. It avoids `case`, inside which DuckDB would recompute each score.
create macro internal.most_probable(score_1, score_2, score_3) as {
    'component': 1
    + (greatest(score_2, score_3) > score_1)::integer * (1 + (score_3 > score_2)::integer),
    'probability': 1 / (
        exp(score_1 - greatest(score_1, score_2, score_3))
        + exp(score_2 - greatest(score_1, score_2, score_3))
        + exp(score_3 - greatest(score_1, score_2, score_3))
    )
}
