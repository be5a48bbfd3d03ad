import shutil

import pytest

from tests.lab_directory import build_lab


@pytest.fixture(scope="session")
def original_lab(tmp_path_factory):
    """A lab directory with pooled treatments, and a copy of its initial files."""
    lab = build_lab(tmp_path_factory.mktemp("lab"), **{"findings.treatments": True})
    return lab, shutil.copytree(lab.root, tmp_path_factory.mktemp("backup") / "lab")


@pytest.fixture
def lab(original_lab):
    """`original_lab`, restored in place, because its database stores absolute paths."""
    lab, backup = original_lab
    shutil.rmtree(lab.root)
    shutil.copytree(backup, lab.root)
    return lab
