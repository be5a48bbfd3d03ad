import openpyxl
import pandas as pd
import pytest

import hetdb


def test_the_workbook_has_the_stored_results(found_file, cli, tmp_path):
    path, screen = tmp_path / "results.xlsx", hetdb.Screen(found_file)
    assert cli("export", found_file, path).status == 0
    workbook = openpyxl.load_workbook(path)
    assert all(sheet.freeze_panes and sheet.auto_filter.ref for sheet in workbook)
    frames = pd.read_excel(workbook, sheet_name=None, engine="openpyxl")
    for name, relation, column in [
        ("Verdicts", "plate_status", "z_prime"),
        ("Wells", "well_metrics", "mean"),
        ("Hits", "hits", "mean_z"),
        ("Curves", "dose_response", "auc"),
    ]:
        source = "plate_qc" if name == "Verdicts" else relation
        expected = screen.sql(f"from {source}")[column].dropna()
        assert len(frames[name]) == len(screen.sql(f"from {relation}")) > 0
        assert sorted(frames[name][column].dropna()) == pytest.approx(sorted(expected))
    assert frames["Verdicts"].query("status == 'failed'").plate.tolist() == ["P0005"]
    assert frames["Settings"].set_index("name").value["findings.hits"] == "true"
    assert frames["Versions"].set_index("name").value["hetdb"] == hetdb.__version__
    assert set(frames["Contents"].sheet) == frames.keys() - {"Contents"}


def test_export_takes_a_path_alone_or_a_query_and_a_path(small, tmp_path):
    rows_path = small.export("select 1 as one", tmp_path / "rows.xlsx")
    assert pd.read_excel(rows_path, engine="openpyxl").to_dict("list") == {"one": [1]}
    small.review("P0005", decision="reject", reason="=weak", by="Ana")
    frames = pd.read_excel(
        small.export(tmp_path / "all.xlsx"), sheet_name=["Reviews", "Hits"], engine="openpyxl"
    )
    assert frames["Reviews"].reason.tolist() == ["=weak"]
    assert frames["Hits"].empty
    with pytest.raises(hetdb.InputError, match=r"must end in \.xlsx"):
        small.export(tmp_path / "all.csv")
