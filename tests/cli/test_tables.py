import pyarrow as pa
import pytest

from hetdb.cli import tables

HIT = {
    "replicate_group": "staurosporine at 0.007621 µM",
    "hit": "shape",
    "change": "flatter or two-peaked",
    "n_wells": 6,
    "replicates_agree": True,
    "mean_z": -46.3125,
    "mean_q": 7.534e-154,
    "shape_z": 73.71,
    "shape_q": 0.0005949,
}


@pytest.fixture
def print_rows(capsys, monkeypatch):
    """Print rows to a pipe or, given its width, to a terminal; return the lines."""

    def print_and_capture(rows, width=None, **options):
        if width:
            monkeypatch.setattr("sys.stdout.isatty", lambda: True)
            monkeypatch.setenv("COLUMNS", str(width))
        tables.print_table(pa.Table.from_pylist(rows), **options)
        return capsys.readouterr().out.splitlines()

    return print_and_capture


@pytest.mark.parametrize("width", [None, 120, 80, 40])
def test_no_column_is_lost_and_no_number_is_broken(print_rows, width):
    words = " ".join(print_rows([HIT], width)).split()
    assert {"staurosporine", "0.007621", "yes", "−46.31", "7.5e−154", "0.0005949"} <= set(words)


def test_a_table_fits_80_columns_even_with_a_long_name(print_rows):
    name = "Nuclei_Intensity_IntegratedIntensityEdge_Channel_Lamin_B1"
    lines = print_rows([{"feature": name, "z_prime": 0.5, "qc_ks": 0.12345, "n_plates": 3}], 60)
    assert max(map(len, lines)) <= 60
    assert name in "".join(line.split()[0] for line in lines if line)
    assert max(map(len, print_rows([HIT | {"replicate_group": "C00001 at 0.007621"}], 80))) <= 80


@pytest.mark.parametrize("width", range(79, 126, 7))
def test_a_table_fits_any_terminal_that_has_room_for_its_longest_words(print_rows, width):
    lines = print_rows([HIT], width)
    assert max(map(len, lines)) <= width
    assert {"staurosporine", "two-peaked"} <= set(" ".join(lines).split())


def test_a_pipe_gets_one_line_per_row(print_rows):
    heading, _, row, _ = print_rows([HIT])
    assert "replicates agree" in heading
    assert row.startswith("staurosporine at 0.007621 µM  shape  flatter or two-peaked")


@pytest.mark.parametrize("width", [None, 80])
def test_markup_and_control_characters_are_not_interpreted(print_rows, width):
    names = ["[red]x[/red]", ":smile:", "007", "1e-5", "a\x1b[2Jb\nc"]
    lines = print_rows([{"readout": "[b]\x07", "name": name} for name in names], width)
    assert lines[0] == "[b] "
    assert lines[3:-1] == [*names[:-1], "a [2Jb c"]


def test_an_empty_result_prints_nothing(capsys):
    tables.print_table(pa.Table.from_pylist([HIT]).slice(0, 0))
    assert capsys.readouterr().out == ""


def test_each_readout_has_its_own_rows_and_columns(print_rows):
    rows = [{"readout": "a", "n": n, "q": None} for n in range(3)]
    lines = print_rows([*rows, {"readout": "b", "n": 7, "q": 0.0}], max_rows=2)
    assert lines == ["a", "n", "─", "0", "1", "and 1 more row", "", "b", "n  q", "─  ─", "7  0", ""]


def test_limit_by_column_keeps_the_rows_of_a_rare_value(print_rows):
    lines = print_rows(
        [{"hit": "mean"}] * 5 + [{"hit": "shape"}], max_rows=2, limit_by_column="hit"
    )
    assert lines[2:-1] == ["mean", "mean", "shape", "and 3 more rows"]
