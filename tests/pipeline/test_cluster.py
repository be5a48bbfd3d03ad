"""A real scheduler and worker processes, on loopback."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import tifffile

import hetdb
from benchmarks.measuring import simulate_labelled_field
from hetdb.analyses.simulated_screen import SimulatedScreen
from hetdb.images.fields import Field
from hetdb.pipeline import batches, cluster
from hetdb.pipeline.task_payload import PayloadBuilder
from tests.assays.simulation import load_screen, simulate_cell_lines
from tests.screens import load_simulated

DASK = Path(sys.executable).with_name("dask")
RESULT_TABLES = ("plate_constants", "well_metrics", "plate_qc", "well_subpopulations")
DISCARD_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class LocalCluster:
    def __init__(self, directory):
        self.directory, self.workers = directory, []
        scheduler_file = directory / "scheduler.json"
        self.scheduler = self._start_process(
            *("scheduler", "--port", "0", "--scheduler-file", scheduler_file),
            *("--dashboard-address", "127.0.0.1:0"),
        )
        for _ in range(600):
            if scheduler_file.exists() and scheduler_file.read_text().strip().endswith("}"):
                break
            time.sleep(0.1)
        self.address = json.loads(scheduler_file.read_text())["address"]

    def _start_process(self, *arguments):
        command = [DASK, *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        return subprocess.Popen(command, cwd=self.directory, **DISCARD_OUTPUT)

    def add_worker(self):
        self.workers.append(
            self._start_process("worker", self.address, "--no-nanny", "--nthreads", "1")
        )

    def stop_processes(self):
        for process in [*self.workers, self.scheduler]:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    local_cluster = LocalCluster(tmp_path_factory.mktemp("dask"))
    local_cluster.add_worker()
    yield local_cluster
    local_cluster.stop_processes()


@pytest.fixture
def sent_payloads(monkeypatch):
    """The payloads sent to the workers, with one plate in each."""
    payloads, build_payload = [], PayloadBuilder.build_payload
    monkeypatch.setattr(batches, "MAX_VALUES_PER_BATCH", 1)
    monkeypatch.setattr(
        PayloadBuilder,
        "build_payload",
        lambda *arguments: payloads.append(build_payload(*arguments)) or payloads[-1],
    )
    return payloads


def build_local_results(directory, **options):
    screen = load_simulated(directory, SimulatedScreen(4, 40), **options)
    screen.subpopulations()
    return screen, read_results(screen)


def read_results(screen):
    return [screen.sql(f"from {table} order by all") for table in RESULT_TABLES]


def assert_results_equal(screen, expected):
    for actual_frame, expected_frame in zip(read_results(screen), expected, strict=True):
        assert len(expected_frame)
        pd.testing.assert_frame_equal(actual_frame, expected_frame, rtol=1e-9, atol=1e-9)


def test_a_cluster_keeps_assays_and_batches_apart(dask, sent_payloads, tmp_path):
    cells = simulate_cell_lines(["P1", "P2"])
    screen = load_screen(tmp_path, cells.assign(lot=cells["plate"]), batch_column="lot")
    screen.refresh()
    query = "from well_metrics order by all"
    expected, ranking = screen.sql(query), screen.profile("signal")
    remote = hetdb.Screen(screen.path, scheduler=dask.address, wait=120)
    remote.refresh(all=True)
    assert sent_payloads
    pd.testing.assert_frame_equal(screen.sql(query), expected, rtol=1e-9, atol=1e-9)
    pd.testing.assert_frame_equal(remote.profile("signal"), ranking, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("link", [True, False])
def test_a_cluster_gives_the_local_results(dask, sent_payloads, tmp_path, link):
    screen, expected = build_local_results(tmp_path, link=link)
    ranking = screen.profile()
    remote = hetdb.Screen(screen.path, scheduler=dask.address, wait=120)
    remote.refresh(all=True)
    assert_results_equal(screen, expected)
    assert len(sent_payloads) >= 12
    sent_cells = [
        payload.rows["cell_data"] for payload in sent_payloads if "cell_data" in payload.rows
    ]
    assert not sent_cells if link else all("area" not in rows.column_names for rows in sent_cells)
    sent_payloads.clear()
    pd.testing.assert_frame_equal(remote.profile(), ranking, rtol=1e-9)
    assert len(sent_payloads) == 4
    options = {"statistic": ["median", "qe", "emd"], "include_failed": True}
    profiles = screen.aggregate(**options)
    sent_payloads.clear()
    pd.testing.assert_frame_equal(remote.aggregate(**options), profiles, rtol=1e-9)
    assert len(sent_payloads) == 5


def test_a_worker_killed_during_a_run_does_not_change_results(
    dask, sent_payloads, tmp_path, monkeypatch
):
    screen, expected = build_local_results(tmp_path, link=True)
    wait_for_result, killed_worker = cluster.Cluster._wait_for_result, dask.workers[-1]
    dask.add_worker()

    def kill_worker_and_wait(self, future):
        if len(sent_payloads) > 5:
            killed_worker.kill()
        return wait_for_result(self, future)

    monkeypatch.setattr(cluster.Cluster, "_wait_for_result", kill_worker_and_wait)
    hetdb.Screen(screen.path, scheduler=dask.address, wait=120).refresh(all=True)
    assert killed_worker.wait(timeout=5) < 0
    assert_results_equal(screen, expected)


def test_an_unreachable_scheduler_exits_3(cli, small):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        result = cli("refresh", small.path, "--all", "--scheduler", address, "--wait", 1)
    assert (result.status, "cannot be reached" in result.err) == (3, True)


def test_a_scheduler_without_workers_exits_3(cli, small, tmp_path):
    empty_cluster = LocalCluster(tmp_path)
    try:
        result = cli(
            "refresh", small.path, "--all", "--scheduler", empty_cluster.address, "--wait", 2
        )
    finally:
        empty_cluster.stop_processes()
    assert (result.status, "no worker" in result.err) == (3, True)
    assert "unchecked" not in set(small.status()["status"])


def test_fields_measured_on_a_cluster_equal_those_measured_locally(dask, tmp_path, monkeypatch):
    labels, images, _ = simulate_labelled_field(160, 12)
    for name, plane in {"cells": labels, "tubulin": images["tubulin"]}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", plane.astype("uint16"))
    lines = [f"P,A{column},1,cells.tif,tubulin.tif" for column in (1, 2, 3)]
    image_list = tmp_path / "images.csv"
    image_list.write_text("\n".join(["plate,well,field,cell_mask,image_tubulin", *lines]))
    local = hetdb.Screen(tmp_path / "local.duckdb")
    local.measure(image_list)
    monkeypatch.setattr(Field, "build_cell_table", None)  # Only another process can measure now.
    remote = hetdb.Screen(tmp_path / "remote.duckdb", scheduler=dask.address, wait=120)
    remote.measure(image_list)
    cells = [screen.sql("from cells order by well, source_row") for screen in (local, remote)]
    assert len(cells[0]) > 20
    pd.testing.assert_frame_equal(*cells)
