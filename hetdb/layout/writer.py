"""Writes the resolved wells to the layout tables. SQL repeats each design for its plates."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyarrow as pa

from hetdb.layout.control_labels import is_missing_value
from hetdb.layout.doses import detect_decimal_separator, parse_decimal
from hetdb.layout.map_storage import PlateDesign
from hetdb.layout.replicate_groups import (
    ReplicateGroup,
    ReplicateKey,
    ReplicateKeyBuilder,
    name_replicate_groups,
)
from hetdb.layout.replicate_labels import write_replicate_labels
from hetdb.layout.well_annotations import DesignWell, count_column_values
from hetdb.store.statements import Connection, quote_identifier, read_column_types

# The columns that the schema defines. Every other column of `layout` comes from a plate map.
FIXED_LAYOUT_COLUMNS = (
    "plate",
    "well",
    "role",
    "treatment",
    "dose",
    "dose_unit",
    "replicate_group",
    "is_mapped",
)

# A plate's variant omits the repeats, such as "run 2", that are replicates of each other.
_PLATE_SUFFIXES_SQL = """
select plate, coalesce(variant, substr(plate, length(barcode) + 2), '') from plates
"""
_INSERT_LAYOUT_SQL = """
insert into layout by name
select
    plate,
    well,
    treatment,
    dose,
    dose_unit,
    is_mapped,{map_columns}
    case
        when is_blank and role = 'sample' and wells.n_cells is null then 'empty' else role
    end as role,
    case
        when role != 'empty' and not (is_blank and wells.n_cells is null)
            then design_groups.replicate_group
    end as replicate_group
from design_wells
inner join plate_designs using (design)
left join design_groups using (design, well, plate_suffix)
left join wells using (plate, well)
where is_mapped or role != 'sample' or wells.n_cells is not null
order by plate, well
"""
_INSERT_REPLICATE_GROUPS_SQL = """
insert into replicate_groups by name
from named_groups semi join layout using (replicate_group)
order by replicate_group
"""
_INSERT_READOUT_ROLES_SQL = """
insert into readout_roles by name
select plate, well, readout, design_roles.role
from design_roles
inner join plate_designs using (design)
semi join layout using (plate, well)
order by all
"""
_INSERT_ASSAY_WELLS_SQL = """
insert into assay_wells by name
select plate, well, design_wells.assay
from design_wells
inner join plate_designs using (design)
semi join layout using (plate, well)
where design_wells.assay is not null
order by all
"""


def clear_layout(con: Connection) -> None:
    """Delete the rows of every table that describes the layout."""
    tables = (
        "layout",
        "replicate_groups",
        "replicate_labels",
        "readout_roles",
        "assay_wells",
        "assays",
        "assay_parts",
        "plate_batches",
    )
    con.execute(";".join(f"delete from {table}" for table in tables))


def write_layout(
    con: Connection,
    designs: Sequence[PlateDesign],
    wells: Sequence[DesignWell],
    roles: Sequence[str],
    readout_roles: Mapping[str, Sequence[str]],
    replicate_columns: Sequence[str],
) -> None:
    """Replace `layout`, with its map columns, `replicate_groups`, `readout_roles`, `assay_wells`.

    `roles`, and each readout's list in `readout_roles`, has one role for each of `wells`.
    """
    used_indexes = [index for index, well in enumerate(wells) if designs[well.design_index].plates]
    used_wells = [wells[index] for index in used_indexes]
    plate_suffixes = dict(con.execute(_PLATE_SUFFIXES_SQL).fetchall())
    plate_designs = [
        (plate, design_index, plate_suffixes[plate])
        for design_index, design in enumerate(designs)
        for plate in design.plates
    ]
    keys = _build_replicate_keys(designs, used_wells, plate_suffixes, replicate_columns)
    groups = name_replicate_groups(keys.values())
    design_groups = [(*well_id, groups[key].replicate_group) for well_id, key in keys.items()]
    role_overrides = [
        (wells[index].design_index, wells[index].name, readout, override_roles[index])
        for readout, override_roles in readout_roles.items()
        if override_roles is not roles
        for index in used_indexes
        if override_roles[index] != roles[index]
    ]
    fixed_columns = _build_fixed_columns(used_wells, [roles[index] for index in used_indexes])
    # A map that was exported from `layout` has a replicate_group column, which may be redundant.
    group_names = [
        groups[key].replicate_group
        if (key := keys.get((well.design_index, well.name, "")))
        else None
        for well in used_wells
    ]
    map_columns = _build_map_columns(
        used_wells, fixed_columns | {"replicate_group": _to_string_array(group_names)}
    )
    # A map's columns may have any name, so they have aliases until the final select list.
    aliases = {name: f"map_{position}" for position, name in enumerate(map_columns)}
    select_list = "".join(
        f" {alias} as {quote_identifier(name)}," for name, alias in aliases.items()
    )

    _sync_layout_columns(con, map_columns)
    clear_layout(con)
    with _register_tables(
        con,
        design_wells=pa.table(
            fixed_columns | {aliases[name]: values for name, values in map_columns.items()}
        ),
        plate_designs=_to_arrow_table(plate_designs, "plate", "design", "plate_suffix"),
        design_groups=_to_arrow_table(
            design_groups, "design", "well", "plate_suffix", "replicate_group"
        ),
        named_groups=_to_arrow_table(list(groups.values()), *ReplicateGroup._fields),
        design_roles=_to_arrow_table(role_overrides, "design", "well", "readout", "role"),
    ):
        if plate_designs:
            con.execute(_INSERT_LAYOUT_SQL.format(map_columns=select_list))
            con.execute(_INSERT_ASSAY_WELLS_SQL)
        if groups:
            con.execute(_INSERT_REPLICATE_GROUPS_SQL)
        if role_overrides:
            con.execute(_INSERT_READOUT_ROLES_SQL)
    write_replicate_labels(con, list(map_columns))


def _build_replicate_keys(
    designs: Sequence[PlateDesign],
    wells: Sequence[DesignWell],
    plate_suffixes: Mapping[str, str],
    replicate_columns: Sequence[str],
) -> dict[tuple[int, str, str], ReplicateKey]:
    """Return the key of each well that has one, by design index, well name and plate suffix."""
    builder = ReplicateKeyBuilder(designs, replicate_columns)
    suffixes_by_design = [{plate_suffixes[plate] for plate in design.plates} for design in designs]
    return {
        (well.design_index, well.name, suffix): key
        for well in wells
        for suffix in suffixes_by_design[well.design_index]
        if (key := builder.build_key(well, suffix))
    }


def _build_fixed_columns(wells: Sequence[DesignWell], roles: Sequence[str]) -> dict[str, pa.Array]:
    return {
        "design": pa.array([well.design_index for well in wells], pa.int32()),
        "well": _to_string_array([well.name for well in wells]),
        "role": _to_string_array(roles),
        "treatment": _to_string_array([well.treatment for well in wells]),
        "dose": pa.array([well.dose and well.dose.amount for well in wells], pa.float64()),
        "dose_unit": _to_string_array([well.dose and well.dose.unit for well in wells]),
        "assay": _to_string_array([well.assay and well.assay.name for well in wells]),
        "is_mapped": pa.array([well.is_mapped for well in wells], pa.bool_()),
        "is_blank": pa.array([well.is_blank for well in wells], pa.bool_()),
    }


def _to_string_array(values: Sequence[object]) -> pa.Array:
    return pa.array(values, pa.string())


def _to_arrow_table(rows: Sequence[tuple[object, ...]], *names: str) -> pa.Table:
    return pa.table({name: [row[index] for row in rows] for index, name in enumerate(names)})


@contextmanager
def _register_tables(con: Connection, **tables: pa.Table) -> Iterator[None]:
    for name, table in tables.items():
        con.register(name, table)
    yield
    for name in tables:
        con.unregister(name)


def _build_map_columns(
    wells: Sequence[DesignWell], fixed_columns: Mapping[str, pa.Array]
) -> dict[str, pa.Array]:
    """Return the plate maps' columns, by their names in `layout`.

    A column named like a fixed column is dropped if their values are equal, and otherwise gets
    the suffix "_in_map".
    """
    columns: dict[str, pa.Array] = {}
    for header, counts in count_column_values(wells).items():
        values = _to_typed_array([well.values.get(header, "") for well in wells], counts)
        name = header.replace("\0", "")
        if name.casefold() in FIXED_LAYOUT_COLUMNS and values.equals(
            fixed_columns.get(name.casefold(), _to_string_array([]))
        ):
            continue
        while name.casefold() in map(str.casefold, (*FIXED_LAYOUT_COLUMNS, "rowid", *columns)):
            name += "_in_map"
        columns[name] = values
    return columns


def _to_typed_array(texts: list[str], counts: Counter[str]) -> pa.Array:
    """Return `texts` as doubles if all of its distinct values, `counts`, are numbers or missing.

    Identifiers such as 007, 1E5 or a number of 16 or more digits stay text.
    """
    nonmissing_texts = [text for text in counts if not is_missing_value(text)]
    decimal_separator = detect_decimal_separator(nonmissing_texts)
    numbers: dict[str, float] = {}
    for text in nonmissing_texts:
        number = (
            None
            if re.fullmatch(r"0\d+|\d{16,}|\d+E\d+", text)
            else parse_decimal(text, decimal_separator)
        )
        if number is None or abs(number) > 1e300:
            break
        numbers[text] = float(number)
    if nonmissing_texts and len(numbers) == len(nonmissing_texts):
        return pa.array([numbers.get(text) for text in texts], pa.float64())
    return _to_string_array([text or None for text in texts])


def _sync_layout_columns(con: Connection, columns: Mapping[str, pa.Array]) -> None:
    """Make the plate-map columns of `layout` match `columns` in name, order and type."""
    expected_types = {
        name: "DOUBLE" if values.type == pa.float64() else "VARCHAR"
        for name, values in columns.items()
    }
    existing_types = [
        (name, sql_type)
        for name, sql_type in read_column_types(con, "layout").items()
        if name not in FIXED_LAYOUT_COLUMNS
    ]
    if existing_types == list(expected_types.items()):
        return
    for name, _ in existing_types:
        con.execute(f"alter table layout drop column {quote_identifier(name)}")
    for name, sql_type in expected_types.items():
        con.execute(f"alter table layout add column {quote_identifier(name)} {sql_type}")
        con.execute(f"comment on column layout.{quote_identifier(name)} is 'As in the plate map.'")
