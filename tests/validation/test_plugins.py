import shlex
import sys

import numpy as np
import pytest

import hetdb
from tests.screens import load_plates, read_failed_rules, simulate_plate


@pytest.fixture
def plugin_directory(tmp_path, read_code_blocks):
    """The plugin `lab`, from the example in docs/plugins.md."""
    directory = tmp_path / "lab"
    directory.mkdir()
    files = {"gini.py": "python", "control_gini.sql": "sql", "inequality.json": "json"}
    for name, language in files.items():
        (directory / name).write_text(read_code_blocks("plugins.md", language)[0], encoding="utf-8")
    return directory


def compute_exact_gini(values):
    return np.abs(values[:, None] - values).mean() / (2 * values.mean())


def test_documented_example_stores_its_measure_and_validates_plates(
    small, plugin_directory, cli, read_code_blocks, monkeypatch
):
    monkeypatch.chdir(plugin_directory.parent)
    commands = read_code_blocks("plugins.md", "sh")[0].splitlines()
    assert [cli(*shlex.split(line)[1:]).status for line in commands] == [1, 0, 0]
    assert {p for p, rules in read_failed_rules(small).items() if "gini" in rules} == {"P0005"}
    cells = small.sql(
        "select well, signal from cells join layout using (plate, well)"
        " where plate = 'P0003' and role = 'negative'"
    )
    expected = np.mean([compute_exact_gini(v.to_numpy()) for _, v in cells.groupby("well").signal])
    stored = small.sql("from control_gini where plate = 'P0003'")["gini"].item()
    assert stored == pytest.approx(expected, abs=1e-9)


def test_stored_plugin_is_never_run_implicitly_but_is_required_for_validation(
    small, plugin_directory, cli
):
    marker = plugin_directory.parent / "ran"
    (plugin_directory / "mark.py").write_text(f"open({str(marker)!r}, 'w').close()")
    cli("refresh", small.path, "--plugins", plugin_directory)
    marker.unlink()
    assert set(small.status()["status"]) == {"unchecked"}
    hetdb.connect(small.path).close()
    assert cli("refresh", small.path).status == 0
    result = cli("validate", small.path)
    assert result.status == 2 and "the plugin lab, which was not given" in result.err
    assert not marker.exists()
    assert cli("validate", small.path, "--forget-plugin", "lab").status == 1
    assert "control_gini" not in set(small.sql("show tables")["name"])


def test_plugin_view_is_recomputed_only_for_changed_inputs(tmp_path, plugin_directory):
    (plugin_directory / "ranks.sql").write_text(
        "select plate, count(*) over () as n_plates, 'nan'::double as x from stored.control_gini;"
    )
    path = load_plates(tmp_path, simulate_plate("P1"), simulate_plate("P2"), reference="P1").path
    screen = hetdb.Screen(path, plugins=plugin_directory)

    def count_refreshed_plates():
        result = screen.refresh().set_index("stage")["n_plates"]
        return result.get("control_gini"), result.get("ranks")

    assert [count_refreshed_plates(), count_refreshed_plates()] == [(2, 2), (None, None)]
    load_plates(tmp_path, simulate_plate("P3"))
    assert count_refreshed_plates() == (1, 3)
    assert list(screen.sql("from ranks where x is null")["n_plates"]) == [3, 3, 3]
    # An open connection keeps the database instance and its functions, as in a notebook.
    with hetdb.connect(path, plugins=plugin_directory):
        (plugin_directory / "gini.py").write_text(
            "import hetdb\n@hetdb.measure\ndef gini(values): return 7"
        )
        assert count_refreshed_plates() == (3, 3)
    assert set(screen.sql("from control_gini")["gini"]) == {7}
    screen.remove("P3")
    assert len(screen.sql("from control_gini")) == 2


def test_a_view_of_the_verdicts_is_computed_after_them(small, plugin_directory):
    (plugin_directory / "used.sql").write_text("select distinct plate from analysis_wells")
    screen = hetdb.Screen(small.path, plugins=[plugin_directory])
    screen.validate()
    screen.review("P0003", decision="reject", reason="dry")
    assert sorted(screen.sql("from used")["plate"]) == ["P0001", "P0002", "P0004", "P0006"]


def test_an_installed_plugin_is_found_through_its_entry_point(small, plugin_directory, monkeypatch):
    (plugin_directory / "__init__.py").write_text("from lab.gini import gini")
    dist_info = plugin_directory.parent / "lab-1.0.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Name: lab\nVersion: 1.0\n")
    (dist_info / "entry_points.txt").write_text("[hetdb.plugins]\nlab = lab\n")
    monkeypatch.syspath_prepend(plugin_directory.parent)
    try:
        small.refresh()
        actual = small.sql(
            "select gini([3, null, 'nan'::double, 1]) as a, gini([]) as b, gini([0]) as c"
        )
    finally:
        for name in ("lab", "lab.gini"):
            sys.modules.pop(name, None)
    assert len(small.sql("from control_gini")) == 6
    assert actual["a"].item() == 0.25 and actual[["b", "c"]].isna().all(axis=None)


MEASURE_PREFIX = "import hetdb\n@hetdb.measure\ndef "


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("gini.py", "import sys; sys.exit(1)", "gini.py cannot be imported"),
        (
            "gini.py",
            MEASURE_PREFIX + "gini(values): return 1 / 0",
            "gini failed: ZeroDivisionError",
        ),
        ("more.py", MEASURE_PREFIX + "nnrm(values): return 0", "as a SQL function is"),
        ("plate_qc.sql", "select plate from plates", "plate_qc is taken"),
        ("mine.sql", "select plate, nothing from plates", "mine.sql cannot be run"),
        ("mine.sql", "select 1 as one", 'a column "plate"'),
        ("mine.sql", "delete from plates", "one select statement"),
    ],
)
def test_broken_plugin_is_an_input_error_and_keeps_stored_results(
    small, plugin_directory, cli, name, text, message
):
    (plugin_directory / name).write_text(text)
    result = cli("validate", small.path, "--plugins", plugin_directory)
    assert result.status == 2 and message in result.err
    assert len(small.sql("from plate_qc join plates using (plate)")) == 6
