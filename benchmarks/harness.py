"""Timing functions, and the result type that each module's `run_benchmark` yields."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HETDB_EXECUTABLE = str(Path(sys.executable).with_name("hetdb"))

# On Linux a child inherits its parent's peak memory, so a small process launches it.
_LAUNCHER_SCRIPT = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps([status, seconds, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)]))
"""


@dataclass(frozen=True)
class BenchmarkResult:
    """One row of the table in docs/performance.md."""

    description: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    target: str = ""
    gigabytes: float | None = None


def measure_min_time(function: Callable[[], object], repeats: int = 3) -> float:
    """Return the shortest time of `repeats` calls of `function`, in seconds."""
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def measure_process(*command: object, repeats: int = 1) -> tuple[float, float]:
    """Run `command` `repeats` times; return the shortest time in s and the peak memory in GB."""
    measurements = []
    for _ in range(repeats):
        launcher_command = [sys.executable, "-c", _LAUNCHER_SCRIPT, *map(str, command)]
        completed = subprocess.run(launcher_command, capture_output=True, text=True, check=True)
        exit_status, seconds, gigabytes = json.loads(completed.stdout)
        # Exit status 1 without a traceback means that a plate failed QC.
        if exit_status not in (0, 1) or "Traceback" in completed.stderr:
            raise RuntimeError(f"{command} exited {exit_status}:\n{completed.stderr}")
        measurements.append((seconds, gigabytes))
    durations, peak_gigabytes = zip(*measurements, strict=True)
    return min(durations), max(peak_gigabytes)
