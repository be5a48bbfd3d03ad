"""Memory that is cached for a database lasts as long as its connections, and is then freed."""

import gc
import weakref

import duckdb
import pytest

import hetdb
from hetdb.store import database_state
from hetdb.udfs.ks_distance import _ListCache
from hetdb.udfs.reference_cache import REFERENCE_CACHE

PLUGIN = "import hetdb\n\n@hetdb.measure\ndef largest(values):\n    return values[-1]\n"


def evict_recent_databases():
    for index in range(database_state.MAX_RECENT_DATABASES):
        database_state.get_file_state(f"unused {index}")
    gc.collect()


def test_references_are_cached_only_while_a_connection_exists(small):
    con = hetdb.connect(small.path)
    con.execute("update reference_distributions set content_hash = 'only_this_test_' || role")
    hetdb.connect(small.path).close()
    evict_recent_databases()
    assert con.sql("select qc_ks([0], 'signal')").fetchall() == [(1,)]
    assert "only_this_test_negative" in REFERENCE_CACHE
    con.close()
    del con
    evict_recent_databases()
    assert "only_this_test_negative" not in REFERENCE_CACHE


def test_a_freed_measure_raises_in_a_connection_that_hetdb_did_not_open(small, tmp_path):
    (tmp_path / "plugin").mkdir()
    (tmp_path / "plugin" / "measures.py").write_text(PLUGIN)
    with duckdb.connect(small.path.resolve()) as plain_con:
        con = hetdb.connect(small.path, plugins=tmp_path / "plugin")
        evict_recent_databases()
        assert plain_con.sql("select largest([1, 3, 2])").fetchall() == [(3,)]
        state = weakref.ref(database_state.get_database_state(con))
        con.close()
        del con
        evict_recent_databases()
        assert state() is None
        with pytest.raises(duckdb.Error, match="no longer loaded"):
            plain_con.sql("select largest([1, 3, 2])").fetchall()


def test_the_list_cache_is_emptied_when_its_last_owner_is_freed():
    cache, owners = _ListCache(), [duckdb.connect(), duckdb.connect()]
    cache.add_owner(owners[0])
    cache.add_owner(owners[1])
    key = cache.add_lists("lists")
    owners.pop()
    assert cache.get_lists(key) == "lists"
    owners.pop()
    with pytest.raises(KeyError):
        cache.get_lists(key)
