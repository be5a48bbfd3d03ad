import duckdb
import pyarrow as pa
import pytest

import hetdb
from hetdb.settings.resources import Resources
from hetdb.store import resource_limits

LIMITS_QUERY = "select current_setting('threads'), current_setting('memory_limit')"


def test_limits_apply_while_a_method_runs_and_are_then_restored(small):
    small.config(threads=3, memory="256MiB")
    arrow_threads = pa.cpu_count()
    with hetdb.connect(small.path) as user_con:
        threads, _ = user_con.sql(LIMITS_QUERY).fetchall()[0]
        with small.session() as con:
            assert (*con.sql(LIMITS_QUERY).fetchall()[0], pa.cpu_count()) == (3, "256.0 MiB", 3)
        after = user_con.sql(LIMITS_QUERY).fetchall()[0]
    assert (after[0], pa.cpu_count()) == (threads, arrow_threads)
    assert after[1] != "256.0 MiB"


def test_a_query_that_cannot_fit_in_the_memory_setting_exits_3(small, cli):
    small.config(memory="40MB")
    result = cli("sql", small.path, "select len(list(range)) from range(20_000_000)")
    assert (result.status, "Memory" in result.err, "Traceback" in result.err) == (3, True, False)


@pytest.mark.parametrize(
    ("instance_limit", "is_linked", "first_limit"),
    [("8GiB", True, "572.2 MiB"), ("100MB", True, "94.4 MiB"), ("8GiB", False, "8.0 GiB")],
)
def test_a_job_starts_under_a_low_limit_and_is_retried_without_it(
    instance_limit, is_linked, first_limit
):
    observed_limits = []
    with duckdb.connect(config={"threads": 2, "memory_limit": instance_limit}) as con:
        con.execute(f"create table linked_files as from range({int(is_linked)})")
        original_limit = con.sql(LIMITS_QUERY).fetchall()[0][1]

        def fail_on_first_call():
            observed_limits.append(con.sql(LIMITS_QUERY).fetchall()[0][1])
            if len(observed_limits) == 1:
                raise duckdb.OutOfMemoryException("too little")

        resource_limits.run_with_memory_limit(con, Resources(), fail_on_first_call)
    expected = [float(text.split()[0]) for text in (first_limit, original_limit)]
    assert [float(text.split()[0]) for text in observed_limits] == pytest.approx(expected, rel=0.02)


def test_the_low_limit_applies_to_a_file_that_exceeds_it(tmp_path, monkeypatch):
    monkeypatch.setattr(resource_limits, "MEMORY_LIMIT_MB_PER_THREAD", 10)
    with duckdb.connect(tmp_path / "large.duckdb", config={"threads": 2}) as con:
        con.execute("create table linked_files as from range(0)")
        con.execute("create table noise as select random() from range(4_000_000); checkpoint")
        observed_limit = resource_limits.run_with_memory_limit(
            con, Resources(), lambda: con.sql(LIMITS_QUERY).fetchall()[0][1]
        )
    assert observed_limit == "19.0 MiB"


@pytest.mark.parametrize("error", [duckdb.OutOfMemoryException, duckdb.TransactionException])
@pytest.mark.parametrize(
    ("memory", "expected_limits"), [(None, ["47.6 MiB", "8.0 GiB"]), ("8GiB", ["8.0 GiB"])]
)
def test_a_failing_job_is_retried_once_unless_memory_is_set(error, memory, expected_limits):
    observed_limits = []
    with duckdb.connect(config={"memory_limit": "8GiB"}) as con:

        def raise_error():
            observed_limits.append(con.sql(LIMITS_QUERY).fetchall()[0][1])
            raise error("out of memory")

        with pytest.raises(error):
            resource_limits.run_with_memory_limit(con, Resources(memory=memory), raise_error, 50)
    assert observed_limits == expected_limits
