"""Which results and verdicts a source edit makes stale. Edits apply to a copy of the source."""

import shutil
from pathlib import Path

import pytest

import hetdb
from hetdb import source_code
from hetdb.jobs.stages import ALL_STAGES, QC_STAGES
from hetdb.pipeline.fingerprints import find_stale_stages
from hetdb.pipeline.stage import Stage
from hetdb.pipeline.stage_code import StageCodeHasher, find_shared_roots, find_stage_roots
from hetdb.resources import get_resource_directory
from hetdb.settings import Settings
from hetdb.store import code_graph, definitions
from hetdb.store.settings import read_settings

PYTHON_EDIT = "\nEDITED = True\n"


def clear_code_caches():
    source_code.read_module.cache_clear()
    source_code.find_module_path.cache_clear()
    code_graph._build_code_graph.cache_clear()


@pytest.fixture
def edit_source(tmp_path, monkeypatch):
    """Return a function that replaces `old` in a source file, or appends if `old` is None."""
    root = tmp_path / "source"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(hetdb.__file__).parent, root / "hetdb", ignore=ignore)
    for name in ("sql", "expectations"):
        shutil.copytree(get_resource_directory(name), root / name)

    def edit_file(name, old, new):
        text = (root / name).read_text(encoding="utf-8")
        assert old is None or old in text
        edited = text + new if old is None else text.replace(old, new, 1)
        (root / name).write_text(edited, encoding="utf-8")
        monkeypatch.setattr(source_code, "_PACKAGE_PARENT", root)
        for module in (code_graph, definitions):
            monkeypatch.setattr(module, "get_resource_directory", root.joinpath)
        clear_code_caches()

    yield edit_file
    clear_code_caches()


def read_staleness(path):
    """Open the screen for writing; return whether it is unchecked, and its stale stages."""
    with hetdb.Screen(path).session(write=True, query="") as con:
        statuses = {row[0] for row in con.sql("select status from plate_status").fetchall()}
        assert statuses in ({"unchecked"}, {"passed", "failed"})
        stale = set(find_stale_stages(con, read_settings(con), ALL_STAGES))
        return statuses == {"unchecked"}, stale


@pytest.fixture
def analyzed(found_file, copy_screen):
    return copy_screen(found_file)


@pytest.mark.parametrize(
    ("name", "old", "new", "stale_stages"),
    [
        ("hetdb/stats/indices.py", None, PYTHON_EDIT, {"well_metrics", "plate_qc", "hit_tests"}),
        ("hetdb/qc/reference_selection.py", None, PYTHON_EDIT, {"reference_plates", "plate_qc"}),
        ("hetdb/validation/rules.py", None, PYTHON_EDIT, set()),
        ("sql/macros/z_prime.sql", "3 *", "4 *", {"plate_qc"}),
        ("sql/live/qc/list_control_cells.sql", ">=", ">", {"reference_plates", "plate_constants"}),
        ("expectations/z_prime.json", '"critical"', '"warning"', set()),
    ],
)
def test_a_qc_edit_makes_verdicts_unchecked(analyzed, edit_source, name, old, new, stale_stages):
    edit_source(name, old, new)
    is_unchecked, stale = read_staleness(analyzed.path)
    assert is_unchecked
    assert stale >= stale_stages


@pytest.mark.parametrize(
    ("name", "old", "new", "stale_stage"),
    [
        ("hetdb/stats/hits.py", None, PYTHON_EDIT, "hit_tests"),
        ("sql/live/findings/well_moments.sql", "select", "select distinct", "hit_tests"),
        # The edit follows a "--" that is inside a string.
        ("sql/live/findings/dose_response.sql", "--dose-column", "--dose", "dose_response"),
    ],
)
def test_an_analysis_edit_keeps_qc_current(analyzed, edit_source, name, old, new, stale_stage):
    edit_source(name, old, new)
    is_unchecked, stale = read_staleness(analyzed.path)
    assert not is_unchecked
    assert stale_stage in stale
    assert stale.isdisjoint(stage.name for stage in QC_STAGES)


def test_comment_edits_update_the_catalog_and_make_nothing_stale(analyzed, edit_source):
    edit_source("sql/views/well_roles.sql", "-- ", "-- It's edited.\n-- ")
    edit_source("sql/live/qc/plate_qc.sql", None, "\n-- A comment.\n")
    edit_source("hetdb/stats/indices.py", '"""', '"""Edited. ')
    edit_source("hetdb/stats/indices.py", None, "# A comment.\n")
    edit_source("expectations/z_prime.json", "{", "{\n\n")
    assert read_staleness(analyzed.path) == (False, set())
    comment = analyzed.sql("select comment from duckdb_views() where view_name = 'well_roles'")
    assert comment.squeeze().startswith("It's edited.")


def test_qc_reaches_no_analysis_that_runs_after_validation():
    graph = code_graph.load_code_graph()
    roots = {"hetdb.validation.verdicts", *find_shared_roots(graph, Settings())}
    nodes = graph.find_nodes(roots.union(*(find_stage_roots(graph, stage) for stage in QC_STAGES)))
    assert {"hetdb.stats.ks", "hetdb.stats.voting", "stored.z_prime"} <= nodes
    later_nodes = {f"live.{stage.name}" for stage in ALL_STAGES if stage not in QC_STAGES}
    later_nodes |= {"hetdb.stats.hits", "hetdb.stats.mixtures", "hetdb.stats.dose_response"}
    # Validation names this list of plates, which is no analysis, to bypass it for custom suites.
    assert nodes & later_nodes == {"live.analysis_plates"}


def test_a_macro_in_a_readout_expression_is_part_of_every_stages_code():
    settings = Settings.model_validate({"readouts": {"r": {"expression": "REDOX_RATIO (a, b)"}}})
    assert "stored.redox_ratio" in find_shared_roots(code_graph.load_code_graph(), settings)


def test_a_plugin_table_named_like_a_column_changes_no_builtin_hash():
    plugin_stage = Stage("readout", dependency_sql="select fitted_response(1)")
    last_stage = ALL_STAGES[-1]
    with_plugin = StageCodeHasher(Settings(), [plugin_stage, *ALL_STAGES])
    without_plugin = StageCodeHasher(Settings(), ALL_STAGES)
    assert with_plugin.hash_stage(last_stage) == without_plugin.hash_stage(last_stage)
