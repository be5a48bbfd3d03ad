from dataclasses import replace

from pandas.testing import assert_frame_equal

from hetdb.jobs.stages import QC_STAGES
from hetdb.pipeline.runner import run_stages
from hetdb.store.connection import open_store
from hetdb.store.settings import read_settings


def test_concurrent_stages_store_the_same_rows_as_in_sequence(small):
    concurrent_stages = [stage for stage in QC_STAGES if stage.is_concurrent]
    tables = [table for stage in concurrent_stages for table in stage.output_tables]
    assert concurrent_stages[1:] and not any(stage.per_plate for stage in concurrent_stages)
    results = []
    with open_store(small.path) as con:
        for stages in (QC_STAGES, [replace(stage, is_concurrent=False) for stage in QC_STAGES]):
            for stage in concurrent_stages:
                con.execute("delete from stage_runs where stage = ?", [stage.name])
            for table in tables:
                con.execute(f"delete from {table}")
            assert len(run_stages(con, read_settings(con), stages)) == len(concurrent_stages)
            results.append([con.sql(f"from {table} order by all").df() for table in tables])
    for concurrent, sequential in zip(*results, strict=True):
        assert_frame_equal(concurrent, sequential, rtol=1e-9)
