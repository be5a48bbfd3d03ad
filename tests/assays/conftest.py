import pytest

from tests.assays.simulation import load_screen, simulate_cell_lines


@pytest.fixture(scope="session")
def cell_line_file(build_database_once):
    """Three plates of two cell lines, with curves. U2OS has no assay window on P3."""

    def build(directory):
        cells = simulate_cell_lines()
        is_faulty = (cells["plate"] == "P3") & (cells["cell_line"] == "U2OS")
        cells.loc[is_faulty & (cells["treatment"] == "stattic"), "signal"] += 1345
        findings = dict.fromkeys(("scores", "treatments", "hits", "dose_response"), True)
        screen = load_screen(directory, cells, findings=findings)
        screen.validate()
        return screen.path

    return build_database_once("cell-lines", build)


@pytest.fixture
def cell_lines(cell_line_file, copy_screen):
    return copy_screen(cell_line_file)
