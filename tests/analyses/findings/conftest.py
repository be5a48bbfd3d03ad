import shutil

import pytest

import hetdb


@pytest.fixture(scope="module")
def findings_con(found_file, tmp_path_factory):
    """A connection to a copy of `found_file`, shared by a module's tests."""
    with hetdb.connect(shutil.copy(found_file, tmp_path_factory.mktemp("copy"))) as con:
        yield con
