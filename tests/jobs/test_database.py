import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

from hetdb.errors import UnavailableError
from hetdb.jobs.browsing import SnapshotSource
from hetdb.jobs.database import Database


def test_a_browser_thread_does_not_read_while_a_job_has_the_file_open(small):
    source = SnapshotSource(small._database)
    with ThreadPoolExecutor(1) as executor:
        with small.session(write=True), pytest.raises(UnavailableError, match="being updated"):
            executor.submit(source.read_snapshot, "").result()
        assert executor.submit(source.read_snapshot, "").result().readout == "signal"


def test_a_thread_lock_lasts_only_as_long_as_a_browser_of_its_file(small):
    path = small.path.resolve()
    small.status()
    assert path not in Database._thread_locks
    sources = [SnapshotSource(small._database) for _ in range(2)]
    sources.pop()
    assert path in Database._thread_locks
    sources.pop()
    gc.collect()
    assert path not in Database._thread_locks
