from dataclasses import replace

import pytest

from hetdb.errors import UnavailableError
from hetdb.pipeline.task_payload import PayloadBuilder
from hetdb.store.definitions import read_definitions


def test_a_payload_creates_every_view_in_dependency_order(small):
    live_views = [
        f"live.{name}" for name, view in read_definitions("live").items() if not view.is_macro
    ]
    with small.session() as con:
        builder = PayloadBuilder(con, " ".join([*live_views, *read_definitions("views")]))
        query = "select well, qe from live.well_metrics where plate = 'P0003'"
        with builder.build_payload(["P0003"]).open_database() as worker_con:
            rows = dict(worker_con.sql(query).fetchall())
        assert len(rows) == 384
        assert rows == pytest.approx(dict(con.sql(query).fetchall()))


def test_a_worker_with_other_code_rejects_the_payload(small):
    with small.session() as con:
        payload = PayloadBuilder(con, "live.well_metrics").build_payload(["P0003"])
    assert "live.well_metrics" in payload.code_roots
    with (
        pytest.raises(UnavailableError, match="another version"),
        replace(payload, code_hash="other").open_database(),
    ):
        pass
