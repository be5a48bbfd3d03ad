from hetdb.validation import checkpoint, result_cache


def test_only_expectations_whose_values_changed_run_again(small, monkeypatch):
    monkeypatch.setattr(result_cache, "_results_by_key", {})
    small.validate()
    run_checks, columns = checkpoint._run_checks, set()

    def record_columns(checks, *arguments, **keywords):
        for check in checks:
            options = check.expectation.configuration.kwargs
            columns.add(options.get("column") or options.get("column_A"))
        return run_checks(checks, *arguments, **keywords)

    monkeypatch.setattr(checkpoint, "_run_checks", record_columns)
    small.sql("update plate_qc set z_prime = 0.01 where plate = 'P0003'", write=True)
    verdicts = small.validate()
    assert verdicts[verdicts.status == "failed"].plate.tolist() == ["P0003", "P0005"]
    assert "z_prime" in columns and not columns & {"qc_ks", "max_qc_ks", "signal_to_background"}
