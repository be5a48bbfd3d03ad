import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import hetdb
from hetdb.cli import hetdb as commands
from hetdb.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", commands.commands)
def test_every_command_is_listed_has_an_example_and_has_a_method(name):
    assert f"`{name}`" in (ROOT / "docs" / "commands.md").read_text()
    assert f"hetdb {name}" in commands.commands[name].help
    assert callable(getattr(hetdb.Screen, name.replace("-", "_")))


def test_every_setting_is_in_the_manual():
    manual = " ".join(page.read_text() for page in PAGES if page.name != "reference.md")
    keys = [name for name, *_ in Settings().iterate_entries()]
    assert [key for key in keys if not re.search(rf"\b{key.rpartition('.')[2]}\b", manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_map_of_the_code_names_every_package():
    documented = set(re.findall(r"`hetdb/(\w+)`", (ROOT / "docs" / "code.md").read_text()))
    assert documented == {path.parent.name for path in ROOT.glob("hetdb/*/__init__.py")}


def test_the_wheel_contains_the_resource_files_and_runs(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    for directory in ("schema", "sql", "expectations"):
        files = {path.relative_to(ROOT) for path in (ROOT / directory).rglob("*.*")}
        assert all((tmp_path / "site/hetdb/_resources" / path).exists() for path in files)
    script = "import hetdb; hetdb.connect('new.duckdb').sql('from live.plate_qc'); print(hetdb)"
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path / "site", text=True
    )
    assert str(tmp_path / "site") in output
