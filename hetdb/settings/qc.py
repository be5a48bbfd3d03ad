"""Settings for plate QC: the readouts, the controls, the reference and the limits."""

from typing import Annotated, Literal

from pydantic import Field, PrivateAttr

from hetdb.settings.section import Section

Fraction = Annotated[float, Field(gt=0, le=1)]

# The reserved readout whose value is a well's number of cells.
CELL_COUNT = "cell_count"


class Qc(Section):
    """The QC settings of the screen, each of which a readout can override."""

    shapes_verdicts = True

    negative: str | None = None
    positive: str | None = None
    reference: tuple[str, ...] = ()
    normalization: Literal["auto", "ratio", "shift", "two_point", "none"] = "auto"
    min_z_prime: float = Field(0.3, le=1)
    min_signal_to_background: Annotated[float, Field(gt=0)] | Literal["auto"] = "auto"
    max_qc_ks: Fraction | Literal["auto", "mad"] = "auto"
    min_cells: int = Field(30, ge=2, le=1_000_000_000)
    qe_bins: int = Field(64, ge=2, le=100_000)
    qe_range: tuple[float, float] | Literal["auto"] = "auto"
    max_homogeneous_qe: float = Field(0.03, ge=0)
    max_micro_nnrm: Fraction = 0.05
    max_pct_outliers: float = Field(4.5, ge=0, le=100)
    # Whether the verdict includes the QC-KS of the negative controls in every feature.
    check_features: bool = False


class Readout(Qc):
    """A `[readouts.NAME]` table: a column or expression, and its overrides."""

    expression: str = Field(min_length=1)
    # Only the cells in one stratum of a cell metric, as in "spreading:3".
    stratum: str | None = None
    _measurement: str = PrivateAttr("")
    _assay: str | None = PrivateAttr(None)

    @property
    def measurement(self) -> str:
        """The name that the user gave a resolved readout, without its assay."""
        return self._measurement

    @property
    def assay(self) -> str | None:
        """The assay of a resolved readout; None in a screen without assays."""
        return self._assay

    @property
    def is_cell_count(self) -> bool:
        """Whether a resolved readout is the wells' number of cells, which has no distribution."""
        return self._measurement == CELL_COUNT

    def copy_with_identity(self, measurement: str, assay: str | None) -> Readout:
        """Return a copy that is the readout of `measurement` in `assay`."""
        readout = self.model_copy()
        readout._measurement, readout._assay = measurement, assay
        return readout
