"""The SQLAlchemy dialect's operators, URL parameters and isolation levels."""

import itertools

import pytest
import sqlalchemy as sa

import hetdb


def create_engine(url, **options):
    return sa.create_engine(url, poolclass=sa.NullPool, **options)


def test_division_operators_agree_with_python():
    with create_engine("hetdb://").connect() as connection:
        for left, right in itertools.product([7, -7, 6, 7.5], [2, -2, 3, 0.5]):
            operand = sa.literal(left)
            floored, exact = connection.execute(sa.select(operand // right, operand / right)).one()
            assert floored == left // right
            assert isinstance(floored, int) or not isinstance(left // right, int)
            assert float(exact) == pytest.approx(left / right)


@pytest.mark.parametrize(
    "query", ["read_only=true", "access_mode=read_only", "access_mode=READ_ONLY"]
)
def test_read_only_url_cannot_write(empty_file, query):
    engine = create_engine(f"hetdb:///{empty_file}?{query}")
    with engine.connect() as connection, pytest.raises(sa.exc.DBAPIError, match="read-only"):
        connection.exec_driver_sql("create table notes (note varchar)")


@pytest.mark.parametrize(
    ("query", "message"), [("readonly=true", '"readonly" is unknown'), ("access_mode=ro", '"ro"')]
)
def test_misspelled_url_parameter_is_rejected(tmp_path, query, message):
    with pytest.raises(hetdb.InputError, match=message):
        create_engine(f"hetdb:///{tmp_path / 'screen.duckdb'}?{query}")


def test_autocommit_keeps_statements_and_is_reset_by_the_pool():
    engine = sa.create_engine("hetdb://", poolclass=sa.QueuePool, pool_size=1)
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("create table numbers as select 1 as number")
        connection.rollback()
    with engine.connect() as connection:
        connection.exec_driver_sql("insert into numbers values (2)")
        connection.rollback()
        assert connection.exec_driver_sql("from numbers").all() == [(1,)]
    engine.dispose()
