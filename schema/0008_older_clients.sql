-- DuckDB 2 stores if() in a view as a call of a macro, which DuckDB 1.4 does not have.
create macro if(test, when_true, otherwise) as case when test then when_true else otherwise end;

comment on macro if is 'As built in; stored so that DuckDB 1.4 can read the views.';  -- noqa: PRS
