"""The wells of the other assays on the plates of the readout that is shown."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hetdb.display.well_measures import WELL_MEASURES
from hetdb.store.statements import Connection

_OTHER_READOUTS_SQL = """
    select other.plate, other.readout
    from plate_readouts as shown
    inner join plate_readouts as other using (plate, measurement)
    where shown.readout = $1 and other.readout != $1
"""
_WELLS_SQL = f"""
    select
        plate, well, readout, assay, well_row(well) - 1 as y, well_column(well) - 1 as x,
        coalesce(columns({list(WELL_MEASURES)})::double, 'nan') as '\\0'
    from well_metrics semi join ({_OTHER_READOUTS_SQL}) using (plate, readout)
    where well_row(well) is not null order by plate, well
"""


class OtherAssays:
    """What else the plates of `readout` hold of its measurement. It is empty without assays."""

    def __init__(self, source_con: Connection, readout: str) -> None:
        self.wells: dict[str, NDArray[Any]] = source_con.execute(_WELLS_SQL, [readout]).fetchnumpy()
        self._indexes: dict[str, list[int]] = defaultdict(list)
        for index, plate in enumerate(self.wells["plate"]):
            self._indexes[plate].append(index)

    def get_values(self, measure: str) -> NDArray[Any]:
        """Return `measure` for every well; NaN for a score, which is not copied."""
        return self.wells.get(measure, np.full(len(self.wells["plate"]), np.nan))

    def get_well_indexes(self, plate: str) -> list[int]:
        """Return the indexes in `wells` of the wells of `plate`."""
        return self._indexes.get(plate, [])
