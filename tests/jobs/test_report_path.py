"""The report replaces only an earlier report, or a file that the command names."""


def test_a_stored_report_path_does_not_overwrite_another_file(small, cli, tmp_path):
    (path := tmp_path / "thesis.html").write_text("<!doctype html><title>Mine</title>")
    small.config(report=path)
    for command, status in (("report", 2), ("run", 3)):
        result = cli(command, small.path)
        assert result.status == status and "is not a hetdb report" in result.err
        assert path.read_text().endswith("Mine</title>")

    assert small.report(path) == small.report() == path
    path.write_text("Mine")
    small.run(report=path)
    assert "1 of 6 failed" in path.read_text(encoding="utf-8")
