import pandas as pd
import pytest

import hetdb

LAMIN_A = "Nuclei Selected - Intensity Nucleus Region Exp3Cam2 Mean"


def test_one_command_gives_the_verdicts(cli, data, tmp_path):
    directory = data / "screens" / "lamin-sirna"
    result = cli(
        *(
            "run",
            tmp_path / "lamin.duckdb",
            directory / "exports",
            "--layout",
            directory / "layout.csv",
        ),
        *("--readout", LAMIN_A, "--positive", "LMNA", "--reference", "HTIF00177"),
    )
    assert result.status == 1
    assert "2 plates: 1 passed, 1 failed" in result.out
    assert f"HTIF00177  {LAMIN_A}  Z′ -0.733 is below 0.3" in result.out
    assert "HTIF00177 was compared only with itself" in result.err
    assert "the reference includes HTIF00177, whose Z′ is below the limit" in result.err


def test_plates_match_scipy(lamin_file):
    screen = hetdb.Screen(lamin_file)
    plates = screen.sql(
        "select scale, z_prime, signal_to_background, qc_ks, max_qc_ks, max_well_qc_ks,"
        " min_signal_to_background from plate_qc order by plate"
    )
    assert plates.round(4).to_numpy().tolist() == [
        [1, -0.7333, 1.4715, 0.1755, 0.3146, 0.4086, 1.2358],
        [0.81, 0.5267, 1.8536, 0.1476, 0.3146, 0.4086, 1.2358],
    ]
    qe_bounds = screen.sql("select qe_low, qe_high from reference_constants").iloc[0]
    assert qe_bounds.round(2).tolist() == [0, 562.44]
    well = screen.sql(
        "select n_cells, qe, nnrm, pct_outliers, pct_active from well_metrics"
        " where plate = 'HTIF00183' and well = 'A01'"
    ).iloc[0]
    assert well.tolist() == pytest.approx([403, 0.079667, 0.039764, 0.74442, 75.434], rel=2e-5)


def test_every_well_has_the_count_and_mean_that_columbus_gives(lamin_file, data):
    summaries = (data / "screens" / "lamin-sirna" / "exports").glob("*.result.1.txt")
    columbus = pd.concat(pd.read_csv(path, sep="\t") for path in summaries)
    columbus = columbus.sort_values(["PlateName", "Row", "Column"])
    wells = hetdb.Screen(lamin_file).sql("select * from well_metrics order by plate, well")
    assert len(wells) == 768
    assert wells["n_cells"].tolist() == columbus["Nuclei Selected - Number of Objects"].tolist()
    means = columbus[f"{LAMIN_A} - Mean per Well"].tolist()
    assert wells["raw_mean"].tolist() == pytest.approx(means, rel=1e-5)


def test_each_readout_has_its_own_controls_and_limits(lamin):
    lamin_b = {"expression": LAMIN_A.replace("Exp3Cam2", "Exp2Cam1"), "positive": "LMNB1"}
    lamin.refresh(
        config={"readouts": {"a": {"expression": LAMIN_A}, "b": lamin_b | {"min_z_prime": -2}}}
    )
    positives = lamin.sql(
        "select distinct readout, treatment, min_z_prime from well_metrics"
        " join layout using (plate, well) join plate_qc using (plate, readout)"
        " where well_metrics.role = 'positive' order by readout"
    )
    assert positives.to_numpy().tolist() == [["a", "LMNA", 0.3], ["b", "LMNB1", -2]]
