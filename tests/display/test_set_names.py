"""In the lamin screen the samples have no treatment, and one of the two plates fails."""

import pytest

from hetdb.display.browser.selection import Selection
from hetdb.display.browser.snapshot import Snapshot
from hetdb.display.browser.state import PageState
from hetdb.errors import InputError

HASHED_NAME_MARKER = " of map "


@pytest.mark.parametrize("command", ["treatments", "hits", "subpopulations --by treatment"])
def test_commands_name_a_replicate_set_after_its_analysed_wells(cli, lamin, command):
    result = cli(*command.split(), lamin.path)
    assert "HTIF00183 " in result.out
    assert "HTIF00177" not in result.out
    assert HASHED_NAME_MARKER not in result.out
    result = cli(*command.split(), lamin.path, "--include-failed")
    assert " and 1 more " in result.out
    assert HASHED_NAME_MARKER not in result.out


def test_plots_the_report_and_the_browser_show_no_hash(lamin, tmp_path):
    lamin.findings(include_failed=True)
    lamin.subpopulations()
    name = "HTIF00177 A01 and 1 more"
    assert lamin.plot("subpopulations", treatment=name).axes[0].get_title("left") == name
    with pytest.raises(InputError, match="needs its treatment"):
        lamin.plot("subpopulations", dose=1)

    lamin.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert " and 1 more<" in page
    assert HASHED_NAME_MARKER not in page

    with lamin.session() as con:
        snapshot = Snapshot(con, "lamin_a")
    sets = Selection(snapshot, PageState("by=replicates")).fetch_unit_records(
        snapshot.sets, range(352)
    )
    names = {row["name"] for row in sets.values()}
    assert {"LMNA", name} <= names
    assert not any(HASHED_NAME_MARKER in set_name for set_name in names)
