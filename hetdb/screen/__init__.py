"""The Python API: `Screen`, whose methods each call one job in `hetdb.jobs`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, Unpack

from hetdb import keywords
from hetdb.jobs import (
    aggregation,
    browsing,
    cell_metrics,
    demo,
    findings,
    loading,
    pinning,
    profiling,
    publishing,
    qc,
    queries,
    reports,
    reviews,
    subpopulations,
)
from hetdb.jobs.database import Database, DataFrame, TableFormat
from hetdb.jobs.options import drop_none_values
from hetdb.keywords import UNCHANGED, Label, Labels, Names, PathLike, Paths, Source, Unchanged
from hetdb.screen.arguments import check_arguments
from hetdb.store.plugins import PluginDirectories
from hetdb.store.statements import Connection

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import NDArray

    from hetdb.display.browser.server import Browser

type ImagingFilter = Literal["focus", "signal_to_background", "staining", "none"]
type SelectionRule = Literal["bic", "aic", "aic_margin"]


@check_arguments
class Screen:
    """A screen's database, with one method for each command.

    The file is locked only while a method runs. Tables are returned as pandas frames. An unknown
    keyword, a value of the wrong type or other bad input raises `InputError`.

    Options that are settings are stored, and apply to later calls. An analysis that has run once
    is kept current by every later `run`.
    """

    # The command line overrides this, because Arrow tables need no import of pandas.
    table_format: ClassVar[TableFormat] = "pandas"

    def __init__(
        self,
        path: PathLike,
        *,
        wait: float = 30.0,
        plugins: PluginDirectories = (),
        scheduler: str | None = None,
    ) -> None:
        """Refer to a database file, without opening or creating it.

        Args:
            path: The DuckDB file.
            wait: How many seconds a method waits for another process to unlock the file.
            plugins: Directories of additional measures, views and suites.
            scheduler: The address of a Dask scheduler to send per-plate work to.

        Example:
            screen = Screen("screen.duckdb", wait=600)
        """
        self.path = Path(path).expanduser()
        self.wait = wait
        self.plugins = plugins
        self.scheduler = scheduler

    def __repr__(self) -> str:
        return f"Screen({str(self.path)!r})"

    @property
    def _database(self) -> Database:
        return Database(self.path, self.wait, self.plugins, self.scheduler, self.table_format)

    # Plate QC

    def run(
        self,
        *sources: Source | list[Source],
        layout: Paths | None = None,
        readout: Names | None = None,
        negative: Label | Unchanged | None = UNCHANGED,
        positive: Label | Unchanged | None = UNCHANGED,
        reference: Labels | Unchanged | None = UNCHANGED,
        **options: Unpack[keywords.RunKeywords],
    ) -> DataFrame:
        """Load, refresh, validate, publish and write the report; return each plate's verdict.

        Exports that are still being written are left for the next run. If some plates cannot be
        loaded, the others are validated, and the error's `result` has their verdicts.

        Args:
            sources: Export files, directories of them, or pandas or Arrow tables.
            layout: A plate map, a table of barcodes or compounds, a directory of them, or a list.
            readout: A column or SQL expression to check, optionally as "NAME=...", or a list.
            negative: The untreated or vehicle control: a label, "COLUMN=VALUE" or "A01:P02".
            positive: The positive control, in the same forms.
            reference: The validation plates. By default, the most typical plates.

        Example:
            screen.run("exports", layout="platemap.csv", readout="signal", reference=["P0001"])
        """
        main = {"layout": layout, "readout": readout, "reference": reference}
        controls = {"negative": negative, "positive": positive}
        return qc.run_screen(self._database, sources, {**main, **controls, **options})

    def load(
        self, *sources: Source | list[Source], **options: Unpack[keywords.LoadKeywords]
    ) -> DataFrame:
        """Load cells and plate maps; return one row for each plate in the database.

        Args:
            sources: Export files, directories of them, or pandas or Arrow tables.

        Example:
            screen.load("exports", layout="platemap.csv", well_column="Dish")
        """
        return loading.load_cells(self._database, sources, options)

    def remove(self, *plates: str) -> None:
        """Delete plates, with their cells and results.

        Args:
            plates: The names of the plates.

        Example:
            screen.remove("P0007", "P0008")
        """
        loading.remove_plates(self._database, plates)

    def config(
        self,
        config: PathLike | Mapping[str, Any] | None = None,
        **options: Unpack[keywords.ConfigKeywords],
    ) -> str:
        """Change the settings that are given, if any; return all settings as TOML.

        Args:
            config: A TOML file or a dictionary of settings. The other keywords override it.

        Example:
            screen.config(min_cells=50, reference=None)
        """
        return loading.configure_screen(self._database, drop_none_values(config=config) | options)

    def refresh(self, all: bool = False, **options: Unpack[keywords.RefreshKeywords]) -> DataFrame:
        """Recompute the stale results; return each stage that ran, with its plate count.

        Args:
            all: Recompute every result, stale or not.

        Example:
            screen.refresh(normalization="ratio")
        """
        return qc.refresh_screen(self._database, options, force=all)

    def validate(self, **options: Unpack[keywords.ValidateKeywords]) -> DataFrame:
        """Refresh the stale results and run the suites; return each plate's verdict.

        Example:
            screen.validate(min_z_prime=0.5, junit="verdicts.xml")
        """
        return qc.validate_plates(self._database, options)

    def status(self) -> DataFrame:
        """Return each plate's stored verdict, without validating.

        Example:
            screen.status()
        """
        return qc.read_verdicts(self._database)

    @classmethod
    def demo(
        cls, folder: PathLike = "hetdb-demo", plates: int = 16, cells: int = 200, seed: int = 0
    ) -> Self:
        """Write a simulated screen's exports and plate map, run it, and return the screen.

        Args:
            folder: The directory to write. Only an earlier demo's files are overwritten.
            plates: The number of plates.
            cells: The number of cells in a well.
            seed: The seed of the simulation.

        Example:
            screen = Screen.demo("hetdb-demo", plates=8)
        """
        screen = cls(Path(folder) / "demo.duckdb")
        demo.run_demo(screen._database, plates, cells, seed)
        return screen

    # Reviews

    def review(
        self,
        *plates: str,
        decision: Literal["accept", "reject", "clear"] | None = None,
        exclude: Names = (),
        include: Names = (),
        reason: str = "",
        by: str | None = None,
        assay: Names = (),
    ) -> DataFrame:
        """Accept or reject plates, or exclude wells; return the resulting verdicts.

        Args:
            plates: The plates that the decision applies to.
            decision: "accept", "reject", or "clear" to withdraw an earlier decision.
            exclude: Wells to leave out, as in "M7:P7, O8".
            include: Excluded wells to use again.
            reason: Why. It is required, and stored with the decision.
            by: Who decides. By default, the login name.
            assay: The assays that the decision covers. By default, the whole plate.

        Example:
            screen.review("P0007", decision="reject", reason="cytokine had expired")
        """
        return reviews.review_plates(
            self._database, plates, decision, exclude, include, reason, by, assay
        )

    def pin(self, *, reset: bool = False) -> DataFrame:
        """Keep the automatic reference as it is, and return the verdicts.

        A validation does this by itself once four agreeing plates pass.

        Args:
            reset: Discard the pin, and choose the reference again from all plates.

        Example:
            screen.pin()
        """
        return pinning.pin_reference(self._database, reset=reset)

    def history(self, *plates: str) -> DataFrame:
        """Return every change of verdict and every decision.

        Args:
            plates: The plates to list. By default, all.

        Example:
            screen.history("P0007")
        """
        return reviews.read_history(self._database, plates)

    # SQL

    def sql(self, query: str, *parameters: object, write: bool = False) -> DataFrame:
        """Return the rows of a query.

        Args:
            query: SQL, which may call hetdb's functions.
            parameters: The values of the query's `?` placeholders.
            write: Allow statements that change the database.

        Example:
            screen.sql("select * from well_metrics where plate = ?", "P0002")
        """
        return queries.run_query(self._database, query, parameters, write)

    def export(
        self,
        query: PathLike | None = None,
        path: PathLike | None = None,
        format: Literal["csv", "json", "parquet", "xlsx"] | None = None,
    ) -> Path:
        """Write the workbook of all results, or the rows of a query, to a file; return its path.

        Args:
            query: SQL, which may call hetdb's functions. Leave it out to write the workbook.
            path: The file to write. Without a query, it may be the only argument.
            format: The file's format. By default, the suffix of `path` gives it.

        Example:
            screen.export("results.xlsx")
            screen.export("from plate_qc", "plates.csv")
        """
        return reports.export_file(self._database, query, path, format)

    def session(
        self, *, write: bool = False, query: str | None = None
    ) -> AbstractContextManager[Connection]:
        """Open a connection like `hetdb.connect`'s, for a `with` block.

        Args:
            write: Allow statements that change the database.
            query: The only query that will run. The `live` views are skipped if it uses none.

        Example:
            with screen.session() as con:
                con.sql("from live.plate_qc")
        """
        return queries.open_session(self._database, write, query)

    # Outputs

    def report(self, path: PathLike | None = None) -> Path:
        """Write the HTML report; return its path.

        Args:
            path: An .html file. By default, the `report` setting, or a file beside the database.

        Example:
            screen.report("qc.html")
        """
        return reports.write_report(self._database, path)

    def plot(
        self, name: str, path: PathLike | None = None, readout: str | None = None, **options: Any
    ) -> Figure:
        """Return a plot as a Matplotlib figure.

        Args:
            name: One of `Screen.plots()`.
            path: An .svg, .png or .pdf file to save it to.
            readout: The readout to plot, if the screen has several.
            options: The plot's own options. The error for an unknown one lists them.

        Example:
            screen.plot("heat_map", "qe.png", measure="qe", plates=["P0001", "P0005"])
        """
        return reports.create_plot(self._database, name, path, readout, options)

    @staticmethod
    def plots() -> dict[str, str]:
        """Return the description of each plot, by name.

        Example:
            Screen.plots()
        """
        return reports.list_plots()

    def publish(
        self,
        out: PathLike | None = None,
        *,
        parquet: bool | None = None,
        cells: bool | None = None,
        once: bool = False,
        stop: bool = False,
    ) -> list[Path]:
        """Copy the results for dashboards, now and after every `run`; return the files.

        Args:
            out: The file to write. By default, every file that `run` publishes to.
            parquet: Keep the tables in Parquet files, for tools that stay connected.
            cells: Include the cells.
            once: Do not make `run` publish to `out`.
            stop: Write nothing, and make `run` stop publishing to `out`, or to any file.

        Example:
            screen.publish("dashboard.duckdb", parquet=True)
        """
        if stop:
            return publishing.stop_publishing(self._database, out)
        return publishing.publish_results(self._database, out, parquet, cells, once)

    def dashboard(self, out: PathLike | None = None) -> Path:
        """Write a dashboard of this published file for Apache Superset; return its path.

        Args:
            out: The ZIP file to write. By default, NAME-superset.zip beside the published file.

        Example:
            screen.dashboard("dashboard.zip")
        """
        return publishing.write_dashboard(self._database, out)

    def browse(
        self, port: int | None = None, host: str = "127.0.0.1", allow_hosts: Names = ()
    ) -> Browser:
        """Serve the Heterogeneity Browser in the background; the result has `url` and `close()`.

        It never writes to the file, and locks it only while it copies new results.

        Args:
            port: The port to listen on. By default, 8642 or a free one.
            host: The address to listen on.
            allow_hosts: Further host names by which colleagues reach this machine.

        Example:
            browser = screen.browse(port=8000)
        """
        return browsing.start_browser(self._database, port, host, allow_hosts)

    # Findings. In these and later methods, None keeps a named parameter's stored setting.

    def scores(
        self,
        baseline: Literal["negative", "samples"] | None = None,
        include_failed: bool | None = None,
    ) -> DataFrame:
        """Score every well against its plate's baseline; return `well_scores`.

        Args:
            baseline: The negative controls (the default) or the sample wells.
            include_failed: Analyse the plates that failed QC too.

        Example:
            screen.scores(baseline="samples")
        """
        return findings.score_wells(self._database, baseline, include_failed)

    def treatments(self, include_failed: bool | None = None) -> DataFrame:
        """Pool the replicate wells of each treatment and dose; return their %Active and indices.

        Args:
            include_failed: Analyse the plates that failed QC too.

        Example:
            screen.treatments()
        """
        return findings.pool_treatments(self._database, include_failed)

    def hits(
        self,
        baseline: Literal["auto", "negative", "samples"] | None = None,
        fdr: float | None = None,
        all: bool = False,
        include_failed: bool | None = None,
        *,
        direction: Literal["both", "up", "down"] | None = None,
        min_effect: float | None = None,
        target_column: str | None = None,
        reagent_column: str | None = None,
    ) -> DataFrame:
        """Return the hits by mean and by shape, the most significant first.

        If the plate maps name targets, such as genes, their results are stored in `target_hits`.

        Args:
            baseline: "auto" takes the negative controls, unless the library differs from them.
            fdr: The false discovery rate. By default, 0.05.
            all: Also return the treatments that are not hits.
            include_failed: Analyse the plates that failed QC too.
            direction: The direction in which a hit must change the mean. By default, "both".
            min_effect: The smallest change of the mean, in percent of the baseline's.
            target_column: The plate maps' column of targets, or "none". By default, by its header.
            reagent_column: Their column of siRNAs, guides or other reagents, likewise.

        Example:
            screen.hits(fdr=0.1)
        """
        return findings.find_hits(
            self._database,
            all,
            include_failed,
            hit_baseline=baseline,
            fdr=fdr,
            direction=direction,
            min_effect=min_effect,
            target_column=target_column,
            reagent_column=reagent_column,
        )

    def dose_response(self, include_failed: bool | None = None) -> DataFrame:
        """Fit each compound's curve, on the wells' means and on %Active; return the fits.

        Args:
            include_failed: Analyse the plates that failed QC too.

        Example:
            screen.dose_response()
        """
        return findings.fit_dose_response(self._database, include_failed)

    def shapes(self, classes: int | None = None, include_failed: bool | None = None) -> DataFrame:
        """Cluster the wells' histograms and train the two classifiers; return each well's class.

        Args:
            classes: The number of shape classes. By default, 8.
            include_failed: Analyse the plates that failed QC too.

        Example:
            screen.shapes(classes=6)
        """
        return findings.classify_shapes(self._database, classes, include_failed)

    def findings(self, include_failed: bool | None = None) -> DataFrame:
        """Run scores, treatments, hits, dose-response and shapes; return their row counts.

        Args:
            include_failed: Analyse the plates that failed QC too.

        Example:
            screen.findings()
        """
        return findings.run_all_findings(self._database, include_failed)

    def profile(self, *features: str, **options: Unpack[keywords.AnalysisKeywords]) -> DataFrame:
        """Evaluate features as readouts; return them ranked.

        Args:
            features: Names or patterns of the features. By default, all.

        Example:
            screen.profile("Nuclei_Intensity_*")
        """
        return profiling.rank_features(self._database, features, options)

    def aggregate(
        self,
        out: PathLike | None = None,
        *,
        features: Names = (),
        statistic: keywords.Statistic | Iterable[keywords.Statistic] = (),
        include_failed: bool | None = None,
    ) -> DataFrame | Path:
        """Return one row for each well, for pycytominer and copairs; or write them to a file.

        Args:
            out: A .parquet, .csv or .h5ad file to write. Its path is then returned.
            features: Names or patterns of the features. By default, all.
            statistic: The statistics of each feature. By default, "median" and "iqr".
            include_failed: Include the plates that failed QC too.

        Example:
            screen.aggregate(features="Nuclei_*", statistic=["median", "mad", "signed_ks"])
        """
        return aggregation.aggregate_screen(
            self._database, out, features, statistic, include_failed
        )

    # Subpopulations and metabolic imaging

    def subpopulations(
        self,
        by: Literal["well", "treatment"] = "well",
        rule: SelectionRule | None = None,
        enough_cells: int | None = None,
        include_failed: bool | None = None,
        **options: Unpack[keywords.AnalysisKeywords],
    ) -> DataFrame:
        """Fit mixtures to every well and every pooled treatment; return one of the two tables.

        Args:
            by: Which table to return.
            rule: The criterion that selects the mixture. By default, "bic".
            enough_cells: The fewest cells for which one population is a finding. By default, 100.
            include_failed: Analyse the plates that failed QC too.

        Example:
            screen.subpopulations(by="treatment")
        """
        return subpopulations.fit_subpopulations(
            self._database, by, rule, enough_cells, include_failed, options
        )

    @staticmethod
    def plan(
        means: Sequence[float] = (),
        sds: Sequence[float] = (),
        proportions: Sequence[float] = (),
        *,
        power: float = 0.8,
        rule: SelectionRule = "bic",
        repeats: int = 400,
        max_cells: int = 10_000,
        seed: int = 0,
        maps: PathLike | None = None,
    ) -> DataFrame:
        """Simulate wells of increasing size; `is_enough` marks the first that reaches `power`.

        Args:
            means: The mean of each population.
            sds: The standard deviation of each population, or one for all.
            proportions: The fraction of each; the last may be omitted. By default, equal.
            power: The required probability of finding the populations.
            rule: The criterion that selects the mixture.
            repeats: The number of simulated wells of each size.
            max_cells: The largest well to simulate.
            seed: The seed of the simulation.
            maps: A directory to draw the paper's maps in: for these populations or, if there are
                none, for the paper's cell lines.

        Example:
            Screen.plan([0.85, 1.31], [0.11, 0.13], [0.9])
        """
        from hetdb.jobs.planning import plan_sample_size

        return plan_sample_size(
            (means, sds, proportions), power, rule, repeats, max_cells, seed, maps
        )

    def metabolic(
        self, fields: PathLike, **options: Unpack[keywords.MetabolicKeywords]
    ) -> DataFrame:
        """Load the cells of lifetime images; return each well's mean metabolic endpoints.

        Args:
            fields: A table with the columns plate, well, field, cell_mask, and nadh, fad or both.

        Example:
            screen.metabolic("fields.csv", nadh_response="urea.asc")
        """
        from hetdb.jobs.metabolic_imaging import load_metabolic_images

        return load_metabolic_images(self._database, Path(fields), options)

    @staticmethod
    def lifetimes(
        folder: PathLike | None = None,
        *,
        nadh: PathLike | None = None,
        fad: PathLike | None = None,
        cell_mask: PathLike | None = None,
        **options: Unpack[keywords.DecayKeywords],
    ) -> dict[str, NDArray[Any]]:
        """Return one field's lifetime images, by name.

        Args:
            folder: A directory to write them to, as TIFFs and one PNG overview.
            nadh: The NAD(P)H recording: an .sdt file, or a matrix of an SPCImage export.
            fad: The FAD recording, in the same forms.
            cell_mask: A mask; pixels outside its cells are NaN.

        Example:
            Screen.lifetimes(nadh="cells.sdt", nadh_response="urea.asc")
        """
        from hetdb.jobs.metabolic_imaging import compute_lifetime_images

        return compute_lifetime_images({"nadh": nadh, "fad": fad, **options}, cell_mask, folder)

    # Cell metrics

    def measure(self, images: PathLike, **options: Unpack[keywords.AnalysisKeywords]) -> DataFrame:
        """Measure and load the cells in TIFF images; return each plate's field and cell counts.

        Args:
            images: A table with the columns plate, well, field, cell_mask, optionally
                nucleus_mask, and image_CHANNEL for each channel.

        Example:
            screen.measure("images.csv", layout="platemap.csv")
        """
        from hetdb.jobs.image_measurement import load_images

        return load_images(self._database, Path(images), options)

    def metrics(
        self,
        measures: Mapping[str, str | None] | None = None,
        *,
        stain: str | None = None,
        fit: PathLike | None = None,
        **options: Unpack[keywords.AnalysisKeywords],
    ) -> DataFrame:
        """Score every cell; return each metric with its source columns, or the missing ones.

        Args:
            measures: A column or expression for each measure's name. None deletes an entry.
            stain: The channel that shows how well the cells stained.
            fit: A table of scored cells to fit a fuzzy metric's membership functions to.

        Example:
            screen.metrics({"focus_mean": "Nucleus Sharpness"})
        """
        return cell_metrics.score_cells(self._database, measures, stain, fit, options)

    def filter(
        self,
        apply: bool | None = None,
        *,
        drop: Mapping[str, str | None] | None = None,
        gates: Mapping[str, Mapping[str, Any] | None] | None = None,
        imaging: ImagingFilter | Literal["auto"] | Sequence[ImagingFilter] | None = None,
        percentile: float | None = None,
        **options: Unpack[keywords.AnalysisKeywords],
    ) -> DataFrame:
        """Compare the assay with and without each cell filter; return `filter_qc`.

        Args:
            apply: Switch the filters on or off.
            drop: By name, SQL conditions that select cells to leave out. None deletes an entry.
            gates: By name, polygons that select cells to keep: dictionaries of `x`, `y` and
                `vertices`. None deletes an entry.
            imaging: The imaging filters to use. By default, all that the columns allow.
            percentile: The percentile at which the imaging filters cut. By default, 5.

        Example:
            screen.filter(apply=True, drop={"debris": "area < 50"})
        """
        changes = {"apply": apply, "gates": gates, "imaging": imaging, "percentile": percentile}
        return cell_metrics.compare_filters(self._database, changes, drop, options)

    def strata(
        self,
        metrics: Names | None = None,
        *,
        n_strata: int | None = None,
        adopt: str | None = None,
        of: str | None = None,
        **options: Unpack[keywords.AnalysisKeywords],
    ) -> DataFrame:
        """Split each plate's cells into strata by each metric; return `stratum_qc`.

        Args:
            metrics: The metrics to split by. By default, every biology metric.
            n_strata: The number of strata. By default, 4.
            adopt: A stratum to add as a readout, as in "spreading:3".
            of: The readout to adopt it for. By default, each.

        Example:
            screen.strata(adopt="spreading:4")
        """
        changes = {"metrics": metrics, "n_strata": n_strata}
        return cell_metrics.compare_strata(self._database, changes, adopt, of, options)

    def stratum_hits(self, metric: str, **options: Unpack[keywords.AnalysisKeywords]) -> DataFrame:
        """Return the treatments that are hits in any stratum of a metric, with their z in each.

        Args:
            metric: The metric whose strata are compared.

        Example:
            screen.stratum_hits("spreading")
        """
        return cell_metrics.find_stratum_hits(self._database, metric, options)

    def classify(
        self,
        label: str | None = None,
        *,
        features: Names | None = None,
        metrics: Names | None = None,
        estimator: Literal["logistic", "svm", "neural_network"] | None = None,
        n_strata: int | None = None,
        min_votes: int | None = None,
        train_on: Labels | None = None,
        off: bool = False,
        **options: Unpack[keywords.AnalysisKeywords],
    ) -> DataFrame:
        """Train the voting classifier and add its calls as a readout; return `classifier_qc`.

        Args:
            label: A column or condition that is true for positive cells. By default, or if it is
                empty, the positive and negative controls are the two classes.
            features: The models' inputs. By default, the measurements that are not metrics.
            metrics: The metrics to split by. By default, every biology metric.
            estimator: The kind of model. By default, "logistic".
            n_strata: The number of strata of each metric. By default, 4.
            min_votes: The votes that a positive call needs. By default, a majority.
            train_on: The training plates. By default, the reference plates.
            off: Remove the classifier, its calls and their readout.

        Example:
            screen.classify(min_votes=6)
        """
        changes = {
            "label": label,
            "features": features,
            "metrics": metrics,
            "estimator": estimator,
            "n_strata": n_strata,
            "min_votes": min_votes,
            "plates": train_on,
        }
        return cell_metrics.train_classifier(self._database, None if off else changes, options)
