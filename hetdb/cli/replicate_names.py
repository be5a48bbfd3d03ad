"""Labels replicate sets for printing."""

from typing import TYPE_CHECKING, Any

from hetdb.display.formatting import REPLICATE_SET_NAMES_SQL

if TYPE_CHECKING:
    from hetdb.screen import Screen

# `cell_count` is not a readout of `analysis_wells`, so it uses the first readout's labels.
_SET_NAMES_QUERY = f"""
    select readout, replicate_group, set_name from {REPLICATE_SET_NAMES_SQL}
    where set_name != replicate_group order by readout desc
"""


def label_replicate_sets(screen: Screen, rows: Any) -> Any:
    """Replace `replicate_group` in the Arrow table `rows` with each set's display name."""
    import pyarrow as pa

    name_rows = screen.sql(_SET_NAMES_QUERY).to_pylist()
    names_by_readout_and_group = {
        (row["readout"], row["replicate_group"]): row["set_name"] for row in name_rows
    }
    names_by_group = {row["replicate_group"]: row["set_name"] for row in name_rows}
    keys = zip(rows["readout"].to_pylist(), rows["replicate_group"].to_pylist(), strict=True)
    names = [
        names_by_readout_and_group.get(key) or names_by_group.get(key[1], key[1]) for key in keys
    ]
    column_index = rows.schema.get_field_index("replicate_group")
    return rows.set_column(column_index, "replicate_group", pa.array(names, pa.string()))
