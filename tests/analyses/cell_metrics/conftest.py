import shutil

import pytest

import hetdb
from hetdb.analyses.simulated_assay import simulate_assay


def load_assay(directory, cells, layout, **options):
    layout.to_csv(directory / "layout.csv", index=False)
    screen = hetdb.Screen(directory / "assay.duckdb")
    screen.load(cells, layout=directory / "layout.csv", **{"readout": "caveolin"} | options)
    return screen


@pytest.fixture(scope="session")
def simulated_assay():
    """Cells and plate map of three plates: the controls, and a third of the samples."""
    cells, layout = simulate_assay(seed=1)
    layout = layout[layout.well.str[1:].isin(["01", "02", "05", "06", "08", "11", "12"])]
    return cells.merge(layout[["plate", "well"]]), layout


@pytest.fixture(scope="session")
def stratified_screen(simulated_assay, tmp_path_factory):
    """`simulated_assay`, filtered and stratified. Do not modify it: `assay` is a copy."""
    screen = load_assay(tmp_path_factory.mktemp("assay"), *simulated_assay, reference="SIM001")
    screen.strata(config={"filters": {"apply": True}, "strata": {"compare_filters": True}})
    return screen


@pytest.fixture
def assay(stratified_screen, tmp_path):
    return hetdb.Screen(shutil.copy(stratified_screen.path, tmp_path))


@pytest.fixture
def load_control_wells(simulated_assay, tmp_path):
    """Return a function that loads one plate's eight wells of each control, after `transform`."""
    cells, layout = simulated_assay
    cells = cells[(cells.plate == "SIM001") & cells.well.str[1:].isin(["01", "02"])]

    def load_wells(transform=lambda cells: cells, **options):
        wells = layout.merge(cells[["plate", "well"]].drop_duplicates())
        return load_assay(tmp_path, transform(cells), wells, **options)

    return load_wells
