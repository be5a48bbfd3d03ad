"""Settings for reading plate maps."""

from hetdb.settings.section import Section


class Layout(Section):
    """The `[layout]` table. Each key names a column of the map or of the cells; "" means none."""

    role_column: str | None = None
    treatment_column: str | None = None
    dose_column: str | None = None
    # The columns whose values are assays. By default, they are detected.
    assay_columns: tuple[str, ...] = ()
    # The column whose values are batches of plates, such as reagent lots.
    batch_column: str | None = None
    # What replicates must share besides treatment and dose, such as the cell line.
    replicate_columns: tuple[str, ...] = ()
