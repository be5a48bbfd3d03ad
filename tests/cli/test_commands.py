import json
import re
import shlex
import subprocess
import sys
import tomllib

import pandas as pd
import pytest

from hetdb.jobs import refresh


def test_help_imports_no_large_library():
    script = "import sys; from hetdb.cli import main; main(['run', '--help']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"duckdb", "numpy", "numba", "pandas", "pydantic", "pyarrow", "rich"} & set(modules)


def test_refresh_imports_neither_the_validator_nor_pandas(small):
    script = "import sys; from hetdb.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "refresh", small.path, "--all"]
    modules = subprocess.check_output(command, text=True).split()
    assert "numba" in modules
    assert not {"great_expectations", "pandas", "sklearn", "matplotlib"} & set(modules)


def test_the_demo_finds_its_planted_faults_and_its_queries_run(cli, tmp_path):
    result = cli("demo", tmp_path / "a demo", "--cells", 60)
    assert result.status == 0
    assert "simulated" in result.out
    assert all(f"{plate}  pSTAT3  QC-KS" in result.out for plate in ("P0007", "P0008", "P0014"))
    assert re.search(r"P0016  pSTAT3  \d+ of 30 dose series zigzag", result.out)
    suggested = [line for line in result.out.splitlines() if line.startswith("  hetdb sql")]
    assert suggested
    for line in suggested:
        assert cli(*shlex.split(line)[1:]).status == 0


def test_the_demo_does_not_overwrite_user_files(cli, tmp_path):
    (tmp_path / "platemap.csv").write_text("mine")
    assert cli("demo", tmp_path).status == 2
    assert (tmp_path / "platemap.csv").read_text() == "mine"


def test_the_exit_status_distinguishes_a_failed_plate_from_a_failed_run(cli, small, monkeypatch):
    failed = cli("validate", small.path, "--json")
    assert (failed.status, json.loads(failed.out)["failed"]) == (1, 1)
    small.remove("P0005")
    assert cli("validate", small.path).status == 0
    monkeypatch.setattr(refresh, "run_validation", lambda *_, **__: 1 / 0)
    assert cli("validate", small.path).status == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--readout", "sigal"], 'Nearest: "signal"'),
        (["--positive", "refrence"], "reference compound"),
        (["--reference", "P001"], 'Nearest: "P0001"'),
        (["--max-qc-ks", "2", "--min-cells", "0"], "min_cells = 0"),
        (["--layout", "nowhere.csv"], "nowhere.csv"),
        (["nowhere"], "nowhere"),
        (["--config", __file__], "TOML"),
        (["--no-such-flag"], "No such option"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_changes_nothing(cli, small, arguments, message):
    before = small.config(), small.status()
    result = cli("run", small.path, *arguments)
    assert result.status == 2
    assert message in result.err
    assert "Traceback" not in result.err
    assert small.config() == before[0]
    pd.testing.assert_frame_equal(small.status(), before[1])


@pytest.mark.parametrize("command", ["run", "refresh", "validate", "config"])
def test_a_mistyped_database_is_not_created(cli, tmp_path, command):
    result = cli(command, tmp_path / "typo.duckdb")
    assert (result.status, "does not exist" in result.err) == (2, True)
    assert not list(tmp_path.iterdir())


def test_printed_settings_are_accepted_and_change_nothing(cli, small, tmp_path):
    toml = cli("config", small.path).out
    assert tomllib.loads(toml)["reference"] == ["P0001", "P0002"]
    (tmp_path / "settings.toml").write_text(toml, encoding="utf-8-sig")
    assert cli("config", small.path, "--config", tmp_path / "settings.toml").out == toml
    assert "unchecked" not in set(small.status()["status"])
    changed = cli("config", small.path, "--set", "qe_range=[0, 9]", "--unset", "reference").out
    assert (tomllib.loads(changed)["qe_range"], tomllib.loads(changed)["reference"]) == ([0, 9], [])


def test_profile_does_not_rank_a_label_column(cli, lamin):
    lines = cli("profile", lamin.path, "Column", "*Exp3Cam2 Mean").out.splitlines()
    assert [line for line in lines if "Column" in line] == [
        "not ranked (it does not vary within any well): Column"
    ]


@pytest.mark.parametrize(
    ("name", "pairs", "message"),
    [
        ("heat_map", "x=abc", 'no option "x". Its options are measure, plates'),
        ("heat_map", "self=abc", "OPTION=VALUE"),
        ("heat_map", "measure=qe measure=nnrm", "measure takes one value"),
        ("passed_failed", "x=1", "It takes none"),
        ("distribution_matrix", "x=abc", 'no index is named "abc"'),
        ("distribution_matrix", "n=abc", "valid integer"),
        ("distribution_matrix", "n=100000", "at most 50"),
        ("distribution_matrix", "x_low=nan", "finite"),
        ("distribution_matrix", "x_low=5", "within those limits"),
        ("hit_distributions", "most=0", "greater than 0"),
    ],
)
def test_an_invalid_plot_option_exits_2_with_the_cause(cli, small, tmp_path, name, pairs, message):
    flags = [f"--set={pair}" for pair in pairs.split()]
    result = cli("plot", small.path, name, tmp_path / "plot.svg", *flags)
    assert (result.status, message in result.err) == (2, True)
    assert not (tmp_path / "plot.svg").exists()


def test_flags_switch_off_list_settings_and_set_converts_numbers(cli, small):
    empty_result = cli("validate", small.path, "--suite", small.path.parent)
    assert (empty_result.status, "has no suite" in empty_result.err) == (2, True)
    rule = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "plate"}}
    small.path.with_name("lab.json").write_text(json.dumps({"expectations": [rule]}))
    small.config(notify="slack", suite=small.path.parent)
    assert cli("validate", small.path, "--notify", "none", "--no-suites").status == 1
    settings = tomllib.loads(cli("config", small.path, "--set", "plate_format=384").out)
    assert settings["validation"] == {"suites": [], "notify": []}
    assert settings["loading"]["plate_format"] == 384
