"""The options that several commands share, each declared once for Python and the command line.

An entry gives `Screen`'s methods a typed, documented keyword. If it is annotated with `Flag`, it
also gives the commands a flag. A keyword that is named after a setting changes that setting.

`hetdb --help` imports this module, so it must import only the standard library.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import (
    Annotated,
    Any,
    Literal,
    Protocol,
    TypeAliasType,
    TypedDict,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    runtime_checkable,
)


class Unchanged(Enum):
    """The default of a keyword that keeps its stored setting, where None would reset it."""

    UNCHANGED = "unchanged"

    def __repr__(self) -> str:
        return self.name


UNCHANGED = Unchanged.UNCHANGED


@runtime_checkable
class ArrowTable(Protocol):
    """A table that converts to Arrow, such as a pandas, PyArrow or Polars table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type PathLike = str | os.PathLike[str]
type Paths = PathLike | Iterable[PathLike]
type Names = str | Iterable[str]
type Label = str | int | float
type Labels = Label | Iterable[Label]
type Source = PathLike | ArrowTable | Mapping[str, Any]
type SettingsTable = Mapping[str, Any]
type Statistic = Literal[
    "median", "mean", "sd", "mad", "iqr", "qe", "nnrm", "pct_outliers", "signed_ks", "emd"
]
type Notifier = Literal["slack", "teams", "email", "none"]


@dataclass(frozen=True)
class Keyword:
    """Describes a keyword that has no flag. `default` is only displayed."""

    description: str
    default: object = None


@dataclass(frozen=True)
class Flag(Keyword):
    """Describes a keyword and its flag. `must_exist` applies to paths."""

    metavar: str | None = None
    must_exist: bool = False


class MainKeywords(TypedDict, total=False):
    """What `Screen.run` names in its own signature."""

    layout: Annotated[
        Paths | None,
        Flag(
            "A plate map, a table of barcodes or compounds, or a directory of them.",
            must_exist=True,
        ),
    ]
    readout: Annotated[
        Names | None,
        Flag("A column, or a SQL expression over columns, to check.", metavar="[NAME=]COLUMN"),
    ]
    negative: Annotated[
        Label | None,
        Flag(
            "The untreated or vehicle control: a label, COLUMN=VALUE, or wells like A01:P02.",
            metavar="LABEL",
        ),
    ]
    positive: Annotated[
        Label | None, Flag("The positive control, in the same forms.", metavar="LABEL")
    ]
    reference: Annotated[
        Labels | None, Flag("A validation plate.", "the most typical plates", "PLATE")
    ]


class QcKeywords(TypedDict, total=False):
    """The settings of plate QC."""

    normalization: Annotated[
        Literal["auto", "ratio", "shift", "two_point", "none"] | None,
        Flag("How each plate is scaled to the reference.", "auto"),
    ]
    min_z_prime: Annotated[float | None, Flag("The lowest Z′ that passes.", 0.3, "X")]
    min_signal_to_background: Annotated[
        float | Literal["auto"] | None, Flag("The lowest S/B that passes.", "auto", "X|auto")
    ]
    max_qc_ks: Annotated[
        float | Literal["auto", "mad"] | None,
        Flag("The highest QC-KS that passes.", "auto", "X|auto|mad"),
    ]
    min_cells: Annotated[int | None, Flag("The fewest cells in a usable well.", 30, "N")]
    check_features: Annotated[
        bool | None, Flag("Also judge each plate by all features of its negative controls.")
    ]
    qe_bins: Annotated[int | None, Keyword("The number of bins for quadratic entropy (QE).", 64)]
    qe_range: Annotated[
        tuple[float, float] | Literal["auto"] | None,
        Keyword("The range of those bins, on the normalized scale.", "auto"),
    ]
    max_homogeneous_qe: Annotated[
        float | None, Keyword("The highest QE of a homogeneous well.", 0.03)
    ]
    max_micro_nnrm: Annotated[
        float | None, Keyword("The highest nNRM of a micro-heterogeneous well.", 0.05)
    ]
    max_pct_outliers: Annotated[
        float | None, Keyword("The percentage of outlier cells above which a well is marked.", 4.5)
    ]


class LayoutKeywords(TypedDict, total=False):
    """The `[layout]` settings."""

    role_column: Annotated[str | None, Flag("The column that names the controls.", metavar="C")]
    treatment_column: Annotated[
        str | None, Flag("The column that names the treatments.", metavar="C")
    ]
    dose_column: Annotated[str | None, Flag("The column that gives the doses.", metavar="C")]
    assay_column: Annotated[
        Names | None,
        Flag(
            'A column whose values are assays, such as cell lines; "" turns assays off.',
            "detected",
            "C",
        ),
    ]
    assay: Annotated[
        Names, Flag("An assay and its wells, as in HeLa=A01:D12.", metavar="NAME=WELLS")
    ]
    batch_column: Annotated[
        str | None,
        Flag("The column that names each plate's reagent lot or instrument.", metavar="C"),
    ]
    replicate_columns: Annotated[
        Names | None, Keyword("The columns that replicates share besides treatment and dose.")
    ]


class LoadingKeywords(TypedDict, total=False):
    """The `[loading]` settings."""

    plate_column: Annotated[str | None, Flag("The column that names the plate.", metavar="C")]
    well_column: Annotated[
        Names | None, Flag("The column that names the well or sample.", metavar="C")
    ]
    plate_format: Annotated[
        int | None,
        Flag("The plate's well count, such as 384, if wells are numbered.", metavar="WELLS"),
    ]
    features: Annotated[
        Names | None,
        Flag("Load only the measurements that match, as in '*Intensity*DNA'.", metavar="PATTERN"),
    ]
    objects: Annotated[
        str | None, Flag("Which of CellProfiler's objects are the cells.", metavar="NAME")
    ]
    pool: Annotated[
        Names | None,
        Flag("Keep this timepoint, plane or other repeat within one plate.", metavar="C"),
    ]
    settle_seconds: Annotated[
        float | None,
        Flag("`run` defers a plate in a directory until its files are this old.", 3, "S"),
    ]


class ValidationKeywords(TypedDict, total=False):
    """The `[validation]` settings."""

    suite: Annotated[
        Paths | None,
        Flag(
            "An additional Great Expectations suite, or a directory of them.",
            metavar="FILE",
            must_exist=True,
        ),
    ]
    no_suites: Annotated[bool, Flag("Stop using the additional suites.")]
    notify: Annotated[
        Notifier | Iterable[Notifier] | None,
        Flag("Where to report new failures; addresses come from the environment."),
    ]


class OtherSettingKeywords(TypedDict, total=False):
    """The remaining settings, and whole tables of settings as dictionaries."""

    readouts: Annotated[
        SettingsTable | Names | None, Keyword("Each readout's settings, by readout name.")
    ]
    assays: Annotated[SettingsTable | None, Keyword("Each assay's settings, by assay name.")]
    include_failed: Annotated[bool | None, Keyword("Analyse plates that failed QC too.", False)]
    report: Annotated[
        bool | PathLike | None, Keyword("Whether `run` writes the report, or its path.", True)
    ]
    targets: Annotated[
        Iterable[SettingsTable] | None, Keyword("The files that `run` publishes to.")
    ]
    threads: Annotated[int | None, Keyword("The number of threads.", "all cores")]
    memory: Annotated[str | None, Keyword('The memory limit of DuckDB, such as "4GB".')]
    loading: Annotated[SettingsTable | None, Keyword("The [loading] settings.")]
    checks: Annotated[SettingsTable | None, Keyword("The [checks] settings.")]
    filters: Annotated[SettingsTable | None, Keyword("The [filters] settings.")]
    cell_metrics: Annotated[SettingsTable | None, Keyword("The [cell_metrics] settings.")]
    strata: Annotated[SettingsTable | None, Keyword("The [strata] settings.")]
    classifier: Annotated[SettingsTable | None, Keyword("The [classifier] settings.")]
    findings: Annotated[SettingsTable | None, Keyword("The [findings] settings.")]
    subpopulations: Annotated[SettingsTable | None, Keyword("The [subpopulations] settings.")]
    validation: Annotated[SettingsTable | None, Keyword("The [validation] settings.")]
    publishing: Annotated[SettingsTable | None, Keyword("The [publishing] settings.")]
    resources: Annotated[SettingsTable | None, Keyword("The [resources] settings.")]


class ConfigFileKeywords(TypedDict, total=False):
    """Many settings at once. The other keywords override them."""

    config: Annotated[
        PathLike | SettingsTable | None,
        Flag("A TOML file of settings, as `hetdb config` prints.", metavar="FILE", must_exist=True),
    ]


class SourceKeywords(TypedDict, total=False):
    """Options of one load, which are not stored. They are passed to `load_sources`."""

    plate: Annotated[Label | None, Flag("The plate, for files that name none.", metavar="NAME")]
    link: Annotated[bool, Flag("Read Parquet files in place instead of copying their cells.")]
    append: Annotated[bool, Flag("Let new files add cells to wells that are already loaded.")]
    replace: Annotated[bool, Flag("Let new files replace cells that are already loaded.")]
    settle: Annotated[
        bool, Keyword("Defer plates whose files are still being written.", "only in `run`")
    ]


class VerdictKeywords(TypedDict, total=False):
    """Options of one validation, which are not stored."""

    junit: Annotated[PathLike | None, Flag("Write the verdicts as JUnit XML.", metavar="FILE")]
    data_docs: Annotated[
        PathLike | None, Flag("Write Great Expectations' Data Docs.", metavar="DIRECTORY")
    ]
    forget_plugin: Annotated[
        Names | None, Flag("Drop a plugin's tables, and stop requiring it.", metavar="NAME")
    ]


class DecayKeywords(TypedDict, total=False):
    """How the decays in .sdt files are fitted."""

    nadh_response: Annotated[
        PathLike | None,
        Flag("The instrument response of NAD(P)H decays.", metavar="FILE", must_exist=True),
    ]
    nadh_channel: Annotated[
        int | None, Flag("The detector channel of NAD(P)H, from 1.", metavar="N")
    ]
    fad_response: Annotated[
        PathLike | None,
        Flag("The instrument response of FAD decays.", metavar="FILE", must_exist=True),
    ]
    fad_channel: Annotated[int | None, Flag("The detector channel of FAD, from 1.", metavar="N")]
    estimate_response: Annotated[
        bool, Flag("Fit without a measured response. Lifetimes can be twice too long.")
    ]
    laser_mhz: Annotated[
        float | None, Flag("The laser's repetition rate.", "the file's rate, or 80", "X")
    ]
    binning: Annotated[int, Flag("Sum N × N pixels before fitting.", 3, "N")]
    min_photons: Annotated[int, Flag("The fewest photons to fit, after binning.", 300, "N")]
    exponentials: Annotated[int, Flag("The number of components; 1 suits beads.", 2, "1|2")]


class AnalysisKeywords(MainKeywords, QcKeywords, LayoutKeywords, ConfigFileKeywords):
    """Accepted by every method that computes from the cells."""


class _SettingKeywords(
    QcKeywords, LayoutKeywords, LoadingKeywords, ValidationKeywords, OtherSettingKeywords
):
    """Every setting that is not in `MainKeywords`."""


class ConfigKeywords(MainKeywords, _SettingKeywords):
    """Accepted by `Screen.config`."""


class RefreshKeywords(ConfigKeywords, ConfigFileKeywords):
    """Accepted by `Screen.refresh`."""


class LoadKeywords(RefreshKeywords, SourceKeywords):
    """Accepted by `Screen.load`."""


class ValidateKeywords(RefreshKeywords, VerdictKeywords):
    """Accepted by `Screen.validate`."""


class RunKeywords(SourceKeywords, VerdictKeywords, ConfigFileKeywords, _SettingKeywords):
    """Accepted by `Screen.run`, besides `MainKeywords`."""


class MetabolicKeywords(DecayKeywords, AnalysisKeywords):
    """Accepted by `Screen.metabolic`."""


def list_keywords(group: type) -> dict[str, tuple[Any, Keyword]]:
    """Return the type and the description of each keyword of a TypedDict in this module."""
    hints = get_type_hints(group, include_extras=True)
    return {name: (hint.__origin__, hint.__metadata__[0]) for name, hint in hints.items()}


def list_union_members(annotation: Any) -> list[Any]:
    """Return the alternatives of a type, with aliases expanded and nested unions flattened."""
    if isinstance(annotation, TypeAliasType):
        return list_union_members(annotation.__value__)
    if get_origin(annotation) is Union:
        return [member for option in get_args(annotation) for member in list_union_members(option)]
    return [annotation]
