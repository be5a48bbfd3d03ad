"""Declares a pipeline stage and its inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from hetdb.settings import Settings
from hetdb.store.statements import Connection

type RowsByTable = Mapping[str, pa.Table]
type ComputeFunction = Callable[[Connection, Settings, Sequence[str]], RowsByTable]


@dataclass(frozen=True)
class StageInput:
    """Stored values that enter a stage's fingerprint. They must not be computed floats.

    `query` returns the columns `plate, fact`. A changed fact makes only that plate's rows of a
    per-plate stage stale, or all rows if `plate` is NULL. `includes_cells` adds each listed
    plate's fingerprint to its facts, and makes every fact screen-wide.
    """

    query: str
    includes_cells: bool = False


@dataclass(frozen=True)
class Stage:
    """A step that stores rows, and is recomputed when its fingerprint changes.

    By default it stores the rows of `live.NAME` in the table `NAME`. Every stage depends on its
    code and on the settings that affect verdicts; a per-plate stage also depends on its plate's
    cells and layout.
    """

    name: str
    per_plate: bool = False
    inputs: tuple[StageInput, ...] = ()
    # Additional settings that it depends on: sections, or keys such as "findings.fdr".
    settings: tuple[str, ...] = ()
    # The output tables, if not just `name`. Each receives the view's columns that it also has.
    tables: tuple[str, ...] = ()
    # Replaces the live view: returns each table's rows for the given plates (all, if screen-wide).
    # It must not write, because a per-plate stage runs on several cursors concurrently.
    compute_rows: ComputeFunction | None = None
    # SQL that `compute_rows` runs and that is not in hetdb's source, such as a plugin's view.
    dependency_sql: str = ""
    # If false, a per-plate stage reads only stored results, so its batches have no size limit.
    reads_cells: bool = True
    # Consecutive stages with this run at the same time. They must be screen-wide, and must not read
    # each other's tables.
    is_concurrent: bool = False
    # A disabled stage's rows are deleted.
    is_enabled: Callable[[Settings], bool] = lambda _: True

    @property
    def output_tables(self) -> tuple[str, ...]:
        return self.tables or (self.name,)
