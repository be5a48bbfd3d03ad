"""The Superset dashboard's ZIP file. `make test-bi` imports it into Superset itself."""

import json
import zipfile

import duckdb


def test_every_dataset_has_rows_in_the_published_file(published_files, tmp_path, cli):
    assert cli("dashboard", published_files["plain"], tmp_path / "out.zip").status == 0
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        configs = [json.loads(archive.read(name)) for name in archive.namelist()]
    [uri] = (config["sqlalchemy_uri"] for config in configs if "sqlalchemy_uri" in config)
    assert uri == f"duckdb:///{published_files['plain'].as_posix()}?access_mode=read_only"
    datasets = {config["uuid"]: config for config in configs if "table_name" in config}
    assert {config.get("dataset_uuid") for config in configs} == {None, *datasets}
    with duckdb.connect(published_files["plain"], read_only=True) as con:
        for dataset in datasets.values():
            assert con.sql(dataset["sql"]).limit(1).fetchall(), dataset["table_name"]


def test_dashboard_of_a_working_file_is_refused(small_file, tmp_path, cli):
    result = cli("dashboard", small_file, tmp_path / "out.zip")
    assert result.status == 2 and "hetdb publish" in result.err
    assert not (tmp_path / "out.zip").exists()
