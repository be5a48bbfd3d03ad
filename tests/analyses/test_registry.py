"""The `Analysis` declarations are complete, consistent with the settings, and quick to import."""

import pkgutil
import subprocess
import sys
from importlib import import_module

import pytest

import hetdb.analyses
from hetdb.analyses.registry import ANALYSES, collect_demo_settings, load_analysis_plots
from hetdb.jobs.stages import ALL_STAGES
from hetdb.settings import Settings

PACKAGES = {
    module.name: import_module(f"hetdb.analyses.{module.name}")
    for module in pkgutil.iter_modules(hetdb.analyses.__path__)
    if module.ispkg
}


@pytest.fixture(params=PACKAGES)
def analysis(request):
    return PACKAGES[request.param].ANALYSIS


def test_each_analysis_package_is_registered_once(analysis):
    assert ANALYSES.count(analysis) == 1


def test_stages_depend_only_on_declared_settings_that_exist(analysis):
    sections = {
        name
        for name, field in Settings.model_fields.items()
        if field.annotation in analysis.settings_sections
    }
    assert len(sections) == len(analysis.settings_sections)
    # A misspelt name matches no setting, so changing that setting would leave the stage current.
    keys = {name for name, *_ in Settings().iterate_entries() if name.split(".")[0] in sections}
    stages = [*analysis.pre_qc_stages, *analysis.stages]
    assert {name for stage in stages for name in stage.settings} <= sections | keys
    assert analysis.demo_settings.keys() <= sections


def test_stages_are_disabled_by_default_and_enabled_by_the_demo_settings(analysis):
    stages = [*analysis.pre_qc_stages, *analysis.stages]
    assert not any(stage.is_enabled(Settings()) for stage in stages)
    demo_settings = Settings().merge_changes(collect_demo_settings())
    assert {stage.is_enabled(demo_settings) for stage in stages} == {bool(analysis.demo_settings)}


def test_stage_table_and_plot_names_are_unique():
    stage_names = [stage.name for stage in ALL_STAGES]
    table_names = [table for stage in ALL_STAGES for table in stage.output_tables]
    assert len(set(stage_names)) == len(stage_names)
    assert len(set(table_names)) == len(table_names)
    assert len(load_analysis_plots()) == sum(len(analysis.load_plots()) for analysis in ANALYSES)


def test_importing_the_declarations_loads_no_heavy_library():
    program = "import sys, hetdb.analyses.registry; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "hetdb.analyses.findings.stages" in modules
    assert not modules & {"pandas", "matplotlib", "sklearn", "scipy", "numba", "great_expectations"}
