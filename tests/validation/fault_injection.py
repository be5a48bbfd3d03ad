"""Runs `hetdb run` repeatedly in forked processes, injecting a fault each time.

Usage: python fault_injection.py kill|fill ARGUMENT...

Prints the exit statuses as JSON. Forking saves each run the seconds that it takes to import hetdb,
Great Expectations, Numba and Matplotlib.
"""

import gc
import inspect
import json
import os
import resource
import signal
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import duckdb

from hetdb.cli import main

PRELOADED_MODULES = (
    "hetdb.display.report.page",
    "hetdb.screen",
    "hetdb.stats.well_metrics",
    "hetdb.layout",
    "hetdb.loading.loader",
    "hetdb.validation.verdicts",
)


def run_in_child(inject_fault, arguments):
    if (child_pid := os.fork()) == 0:
        os.dup2(2, 1)
        inject_fault()
        os._exit(main(arguments))
    return os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])


def get_committing_step():
    frames = [
        frame_info
        for frame_info in inspect.stack(0)
        if frame_info.frame.f_globals["__name__"].startswith("hetdb.")
    ]
    stages = [
        frame_info.frame.f_locals["stage"].name
        for frame_info in frames
        if "stage" in frame_info.frame.f_locals
    ]
    return stages[0] if stages else frames[1].function


def install_killing_commit(steps_path):
    """Patch `commit` to kill the process at the first step not yet listed in `steps_path`."""
    commit = duckdb.DuckDBPyConnection.commit

    def kill_or_commit(con):
        if (step := get_committing_step()) not in steps_path.read_text().split():
            steps_path.write_text(f"{steps_path.read_text()} {step}")
            os.kill(os.getpid(), signal.SIGKILL)
        return commit(con)

    duckdb.DuckDBPyConnection.commit = kill_or_commit


def run_with_kills(arguments):
    steps_path = Path(arguments[1]).with_suffix(".seen")
    steps_path.touch()
    statuses = [-signal.SIGKILL]
    while statuses[-1] == -signal.SIGKILL:
        statuses.append(run_in_child(lambda: install_killing_commit(steps_path), arguments))
    return {"statuses": statuses[1:], "steps": steps_path.read_text().split()}


def run_with_file_size_limits(arguments):
    """Simulate a full disk with a file size limit, which doubles until the run completes."""
    statuses, limit = [], 4096
    while not statuses or (statuses[-1] == 3 and limit < 1e9):
        limits = (limit, limit)
        statuses.append(
            run_in_child(partial(resource.setrlimit, resource.RLIMIT_FSIZE, limits), arguments)
        )
        limit *= 2
    return {"statuses": statuses}


if __name__ == "__main__":
    gc.set_threshold(200_000, 10, 10)
    for module_name in PRELOADED_MODULES:
        import_module(module_name)
    gc.freeze()
    print(
        json.dumps(
            {"kill": run_with_kills, "fill": run_with_file_size_limits}[sys.argv[1]](sys.argv[2:])
        )
    )
