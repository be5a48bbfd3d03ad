-- Holds the bookkeeping and the helper macros, so that `main` has only what users query.
-- DuckDB cannot move a table to another schema, so hetdb/store/internal_schema.py copies the tables
-- that hetdb/store/internal_names.py lists.
create schema if not exists internal;

-- DuckDB 2 stores if() as a function call. DuckDB 1.4 looks for it in the calling view's schema.
create macro internal.if(test, when_true, otherwise) as
case when test then when_true else otherwise end;
