"""Finds and registers the SQL functions that are written in Python."""

import pkgutil
from contextlib import suppress
from functools import cache
from importlib import import_module

import duckdb
import duckdb.func
import numpy as np

from hetdb import udfs
from hetdb.udfs import ks_distance
from hetdb.udfs.adapter import Udf


@cache
def find_udfs_by_module() -> dict[str, list[Udf]]:
    """Return the `UDFS` list of each module in this package, by module name.

    The modules import their kernels only when a function is called, so this is fast.
    """
    modules = pkgutil.iter_modules(udfs.__path__, f"{udfs.__name__}.")
    return {name: getattr(import_module(name), "UDFS", []) for _, name, _ in modules}


def list_udfs() -> list[Udf]:
    """Return every UDF."""
    return [udf for module_udfs in find_udfs_by_module().values() for udf in module_udfs]


def register_udfs(con: duckdb.DuckDBPyConnection) -> None:
    """Add every UDF to the connection's database instance."""
    # Once glibc has freed a block this large, it keeps one batch's buffers for the next instead of
    # handing them back to the system, which spares most of the page faults in passing cells.
    np.empty(32_000_000, np.uint8)
    for udf in list_udfs():
        register_udf(con, udf)
    ks_distance.create_caching_macro(con)


def register_udf(con: duckdb.DuckDBPyConnection, udf: Udf) -> None:
    """Add one UDF, unless another connection to the same instance already has."""
    with suppress(duckdb.CatalogException, duckdb.NotImplementedException):
        con.create_function(
            udf.name,
            udf.function,
            [con.sqltype(sql_type) for sql_type in udf.parameters.values()],
            con.sqltype(udf.return_type),
            type=duckdb.func.PythonUDFType.ARROW,
            null_handling=duckdb.func.FunctionNullHandling.SPECIAL,
        )
