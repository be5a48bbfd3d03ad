import re
import runpy
from pathlib import Path

import pytest
from scipy import stats

import hetdb

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
PLAIN_RECIPES, PYTHON_RECIPES = (
    dict(re.findall(r"^### (.+?)\n.*?```sql\n(.*?)```", part, re.MULTILINE | re.DOTALL))
    for part in (DOCS_DIRECTORY / "recipes.md")
    .read_text(encoding="utf-8")
    .split("## With hetdb's functions")
)


def test_every_query_on_the_page_is_a_recipe_that_the_tests_run():
    page = (DOCS_DIRECTORY / "recipes.md").read_text(encoding="utf-8")
    assert page.count("```sql") == len(PLAIN_RECIPES) + len(PYTHON_RECIPES)


@pytest.mark.parametrize("kind", ["plain", "parquet"])
def test_plain_recipes_give_rows_from_a_published_file_in_duckdb_1_4(
    published_files, start_client, kind
):
    rows = dict(
        zip(
            PLAIN_RECIPES,
            start_client(published_files[kind]).run_queries(PLAIN_RECIPES.values()),
            strict=True,
        )
    )
    assert {
        title: result for title, result in rows.items() if isinstance(result, str) or not result
    } == {}
    assert [row[0] for row in rows["Which plates failed, and why"]] == ["P0005"]
    assert [row[0] for row in rows["Plates with a good Z′ but the wrong shape"]] == ["P0005"]
    assert len({tuple(row[:2]) for row in rows["A plate heat map"]}) == 384
    fractions = rows["Each plate's controls against the reference"]
    assert sum(fraction for *_, fraction in fractions) == pytest.approx(6 + 1)


@pytest.mark.parametrize("title", PYTHON_RECIPES)
def test_recipes_with_python_functions_give_numbers(small_file, title):
    numbers = hetdb.Screen(small_file).sql(PYTHON_RECIPES[title]).select_dtypes("float")
    assert numbers.size and numbers.notna().all(axis=None)


def test_the_recipe_for_two_plates_distance_agrees_with_scipy(small_file):
    screen = hetdb.Screen(small_file)
    cells = screen.sql(
        "from normalized_cells join layout using (plate, well) where role = 'negative'"
    )
    first, fifth = (cells["value"][cells["plate"] == name] for name in ("P0001", "P0005"))
    distance = screen.sql(PYTHON_RECIPES["How far apart two plates' controls are"])["ks"][0]
    assert distance == pytest.approx(stats.ks_2samp(first, fifth).statistic)


def test_the_reference_page_is_current():
    generated = runpy.run_path(str(DOCS_DIRECTORY / "make_reference.py"))["render_reference_page"]()
    is_current = (DOCS_DIRECTORY / "reference.md").read_text(encoding="utf-8") == generated
    assert is_current, "run `python docs/make_reference.py`"


def test_the_report_pages_python_example_runs(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(
        r"```python\n(.*?)```", (DOCS_DIRECTORY / "report.md").read_text("utf-8"), re.S
    )
    exec(example, {})
    assert (tmp_path / "qe.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in (tmp_path / "chart.svg").read_text(encoding="utf-8")
