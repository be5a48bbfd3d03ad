import numpy as np
import pandas as pd
import pytest

import hetdb
from hetdb.display.plots import style
from hetdb.display.plots.findings import PLOTS
from hetdb.display.report import finding_sections
from hetdb.display.report.blocks import TableBlock
from hetdb.errors import InputError

# Each gene's three siRNAs, as factors of the signal.
EFFECTS = {"TRUE": (0.4, 0.5, 1), "OFF": (0.65, 1, 1), "TOXIC": (1.8, 1.7, 1.9)}


def build_map():
    genes = [*EFFECTS, *(f"G{index:02}" for index in range(23))]
    samples = [(gene, index) for gene in genes for index in range(3)]
    rows = [
        ("sample", gene, f"si{gene}_{index}", EFFECTS.get(gene, (1, 1, 1))[index])
        for gene, index in samples
    ]
    rows += [("negative", None, None, 1)] * 10 + [("positive", None, None, 0.1)] * 8
    wells = [f"{row}{column:02}" for column in range(1, 13) for row in "ABCDEFGH"]
    layout = pd.DataFrame(rows, columns=["role", "gene", "sirna", "factor"])
    layout = layout.assign(well=np.random.default_rng(0).permutation(wells))
    # "change" is also a column of `hits`.
    return layout.assign(catalogue=layout.sirna + "-cat", change="daily")


@pytest.fixture(scope="module")
def gene_file(build_database_once):
    def build(directory):
        rng = np.random.default_rng(0)
        layout = build_map()
        wells = layout.merge(pd.DataFrame({"plate": ["P1", "P2"]}), how="cross")
        wells["level"] = 1000 * wells.factor * rng.lognormal(0, 0.03, len(wells))
        wells.loc[(wells.sirna == "siG00_0") & (wells.plate == "P1"), "level"] *= 4
        cells = wells.loc[wells.index.repeat(np.where(wells.gene == "TOXIC", 40, 120))]
        cells = cells.assign(signal=cells.level * rng.lognormal(0, 0.2, len(cells)))
        cells[["plate", "well", "signal"]].to_parquet(directory / "cells.parquet", index=False)
        layout.drop(columns="factor").to_csv(directory / "map.csv", index=False)
        screen = hetdb.Screen(directory / "genes.duckdb")
        screen.load(directory / "cells.parquet", layout=directory / "map.csv", readout="signal")
        screen.hits()
        return screen.path

    return build_database_once("genes", build)


@pytest.fixture
def genes(gene_file, copy_screen):
    return copy_screen(gene_file)


def read_targets(screen):
    return screen.sql("from target_hits where readout = 'signal'").set_index("target")


def test_a_target_needs_two_active_reagents(genes):
    targets = read_targets(genes)
    assert targets[targets.is_hit].direction.to_dict() == {"TOXIC": "up", "TRUE": "down"}
    assert targets.n_active_reagents[list(EFFECTS)].tolist() == [2, 1, 3]
    assert set(targets.n_reagents) == {3}
    assert targets.reason["OFF"] == "only one reagent is active"
    assert targets.index[targets.has_cell_loss].tolist() == ["TOXIC"]
    reagents = genes.sql("from reagent_scores where readout = 'signal' and target = 'TRUE'")
    assert reagents.sort_values("reagent").pct_shift.tolist() == pytest.approx([-60, -50, 0], abs=8)
    assert targets.score["TRUE"] == sorted(reagents.z)[1]


def test_one_reagents_duplicates_do_not_confirm_a_gene_that_is_the_treatment(genes):
    genes.refresh(treatment_column="gene")
    hits = genes.hits().query("readout == 'signal'")
    assert set(hits.treatment) == {"TOXIC", "TRUE"}
    assert hits.set_index("treatment").sirna["TRUE"] == "siTRUE_0, siTRUE_1, siTRUE_2"
    assert set(read_targets(genes).query("is_hit").index) == {"TOXIC", "TRUE"}


def test_hits_carry_the_maps_columns_and_join_their_wells(genes):
    hits = genes.sql("from hits where readout = 'signal' and hit = 'mean'").set_index("treatment")
    assert hits.catalogue["siOFF_0"] == "siOFF_0-cat"
    assert (hits.change["siOFF_0"], hits.change_in_map["siOFF_0"]) == ("lower mean", "daily")
    assert set(hits.gene[hits.has_cell_loss]) == {"TOXIC"}
    wells = genes.sql("""
        select hits.treatment, string_agg(plate || ' ' || well, ', ' order by plate) as wells
        from hits join hit_wells using (readout, replicate_group)
        join well_metrics using (plate, well, readout)
        where hit = 'mean' group by all
    """)
    assert dict(wells.to_numpy()) == hits.wells.to_dict()


def test_a_flagged_well_makes_no_hit(genes):
    (test,) = genes.sql(
        "from hit_tests where readout = 'signal' and treatment = 'siG00_0'"
    ).itertuples()
    assert (test.n_wells, test.n_flagged_wells) == (1, 1)
    assert test.reason == "its flagged wells were left out"
    assert abs(test.mean_z) < 3


def test_an_edited_gene_column_updates_the_targets(genes, tmp_path):
    layout = build_map().drop(columns=["factor", "catalogue"]).replace({"gene": {"TRUE": "NEW"}})
    layout.to_csv(tmp_path / "new.csv", index=False)
    genes.refresh(layout=tmp_path / "new.csv")
    assert read_targets(genes).is_hit["NEW"]
    assert "NEW" in set(genes.sql("from hits").gene)


def test_the_flags_restrict_targets_and_can_turn_them_off(genes, cli):
    result = cli("hits", genes.path, "--direction", "down", "--min-effect", "30")
    assert "A hit must change the mean downwards by at least 30%." in result.err
    assert "TRUE" in result.out.partition("Targets that are hits:")[2]
    assert read_targets(genes).query("is_hit").index.tolist() == ["TRUE"]
    cli("hits", genes.path, "--target-column", "none")
    assert read_targets(genes).empty


def test_the_plots_and_the_reports_tables_name_the_same_hits(gene_file):
    with hetdb.connect(gene_file) as con, style.use_plot_style():
        labels = [text.get_text() for text in PLOTS["hits"](con, "signal").axes[0].texts]
        ticks = PLOTS["hit_distributions"](con, "signal").axes[0].get_xticklabels()
        (axes,) = PLOTS["targets"](con, "signal", most=2).axes
        with pytest.raises(InputError, match='Nearest: "TRUE"'):
            PLOTS["targets"](con, "signal", target="TRU")
        (section,) = finding_sections.build_sections(con, "signal")
    tables = [block for block in section.blocks if type(block) is TableBlock]
    hit_table, count_table, target_table = tables[:3]
    assert {row[count_table.columns.index("readout")] for row in count_table.rows} == {"cell_count"}
    rows = pd.DataFrame(hit_table.rows, columns=hit_table.columns).query("readout == 'signal'")
    assert labels == rows.treatment[:4].tolist()
    assert labels == [tick.get_text().split()[0] for tick in ticks[1:]]
    assert {"gene", "catalogue", "wells"} <= set(rows)
    assert "higher mean, with cell loss" in set(rows.change)
    assert [tick.get_text() for tick in axes.get_xticklabels()] == [
        row[0] for row in target_table.rows
    ]
    assert sum(len(line.get_xdata()) for line in axes.lines[1:]) == 6


def test_the_lamin_genes_come_first_in_the_primary_screen(data, tmp_path):
    """The well means are real, and the cells are simulated around them."""
    wells = pd.read_csv(data / "screens" / "lamin-primary" / "wells.csv")
    wells = wells[wells.content.isin(["neg", "sample"])].dropna(subset="lamin_a")
    cells = wells.loc[wells.index.repeat(wells.cell_count // 10), ["plate", "well"]]
    noise = pd.Series(np.random.default_rng(0).lognormal(0, 0.2, len(cells)), cells.index)
    noise /= noise.groupby(level=0).transform("mean")
    for readout in ("lamin_a", "lamin_b"):
        cells[readout] = noise.to_numpy() * wells[readout][cells.index].to_numpy()
    wells[["plate", "well", "content", "gene", "sirna"]].to_csv(tmp_path / "map.csv", index=False)
    screen = hetdb.Screen(tmp_path / "primary.duckdb")
    options = {"readout": ["lamin_a", "lamin_b"], "negative": "neg", "min_cells": 10}
    screen.load(cells.reset_index(drop=True), layout=tmp_path / "map.csv", **options)
    screen.hits(include_failed=True)
    first_targets = screen.sql("""
        select readout, target, is_hit from target_hits
        where direction = 'down' and readout != 'cell_count'
        qualify rank() over (partition by readout order by q) = 1 order by readout
    """)
    assert first_targets.to_numpy().tolist() == [
        ["lamin_a", "LMNA", True],
        ["lamin_b", "LMNB1", True],
    ]
