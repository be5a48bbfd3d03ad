"""Runs benchmarks and rewrites their sections of docs/performance.md."""

import compileall
import importlib
import os
import platform
import re
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import hetdb
from benchmarks.harness import BenchmarkResult

BENCHMARK_DIRECTORY = Path(__file__).parent
PAGE_PATH = BENCHMARK_DIRECTORY.parent / "docs" / "performance.md"
HEADER = """\
# Performance

`make bench` writes this page; `make bench ONLY=qc` reruns one part. Each ratio is the peer's time
divided by hetdb's, both measured in the same run, so below 1 the peer is faster. A floor is a lower
bound: an operation that does only part of the job. Memory is the peak of the whole process.

The [last table](#machines-and-versions) gives the machine and the versions behind each part.

| part | job | hetdb | memory | peer or floor | its time | ratio | target |
|---|---|--:|--:|---|--:|--:|---|"""
ENVIRONMENTS_HEADER = """\
## Machines and versions

| part | machine | versions |
|---|---|---|"""


def list_benchmarks() -> list[str]:
    """Return the names of the modules that define `run_benchmark`, headline figures first."""
    names = [
        path.stem
        for path in BENCHMARK_DIRECTORY.glob("*.py")
        if "\ndef run_benchmark(" in path.read_text("utf-8")
    ]
    return sorted(names, key=lambda name: (name != "export_to_verdict", name != "qc", name))


def format_row(benchmark: str, row: BenchmarkResult) -> str:
    memory = f"{row.gigabytes:.2f} GB" if row.gigabytes else ""
    peer_time = _format_duration(row.peer_seconds) if row.peer_seconds else ""
    ratio = f"{float(f'{row.peer_seconds / row.seconds:.3g}'):g}×" if row.peer_seconds else ""
    cells = (
        benchmark,
        row.description,
        _format_duration(row.seconds),
        memory,
        row.peer,
        peer_time,
        ratio,
        row.target,
    )
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _format_duration(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 1 else (1000 * seconds, "ms")
    return f"{float(f'{value:.3g}'):g} {unit}"


def _describe_machine() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    model = cpuinfo_path.exists() and re.search(r"model name\s*: (.*)", cpuinfo_path.read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} cores of {processor} and {memory:.0f} GiB"


def _describe_environment() -> str:
    libraries = {"DuckDB": "duckdb", "NumPy": "numpy", "Numba": "numba"}
    versions = ", ".join(f"{label} {version(name)}" for label, name in libraries.items())
    return (
        f"{_describe_machine()} | hetdb {hetdb.__version__}, "
        f"Python {platform.python_version()}, {versions}"
    )


def write_page(new_rows: dict[str, list[str]]) -> None:
    """Write the page with `new_rows`, keeping the existing rows of the other benchmarks."""
    existing_lines = PAGE_PATH.read_text("utf-8").splitlines() if PAGE_PATH.exists() else []
    rows, methods, environments = [], [], []
    for benchmark in list_benchmarks():
        rows += new_rows.get(
            benchmark, [row for row in existing_lines if row.startswith(f"| {benchmark} |")]
        )
        prefix = f"| `{benchmark}` |"
        if benchmark in new_rows:
            environments.append(f"{prefix} {_describe_environment()} |")
        else:
            environments += [line for line in existing_lines if line.startswith(prefix)]
        docstring = importlib.import_module(f"benchmarks.{benchmark}").__doc__ or ""
        title, _, method = docstring.partition("\n")
        methods.append(f"### {benchmark}: {title.rstrip('.')}\n\n{method.strip()}\n")
    lines = [HEADER, *rows, "", "## Methods", "", *methods, ENVIRONMENTS_HEADER, *environments]
    PAGE_PATH.write_text("\n".join(lines) + "\n", "utf-8")


def main(names: list[str]) -> None:
    if unknown := set(names) - set(list_benchmarks()):
        sys.exit(
            f"no benchmark named {', '.join(unknown)}; there are {', '.join(list_benchmarks())}"
        )
    # Precompile the bytecode, as installing a wheel does.
    compileall.compile_dir(BENCHMARK_DIRECTORY.parent / "hetdb", quiet=1)
    for benchmark in names or list_benchmarks():
        rows = []
        module = importlib.import_module(f"benchmarks.{benchmark}")
        with tempfile.TemporaryDirectory() as temp_directory:
            for row in module.run_benchmark(Path(temp_directory)):
                rows.append(format_row(benchmark, row))
                print(rows[-1], flush=True)
        write_page({benchmark: rows})


if __name__ == "__main__":
    main(sys.argv[1:])
