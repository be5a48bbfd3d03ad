"""Decorators that compile Numba kernels and cache them on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from hetdb.source_code import hash_modules


def compile_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so DuckDB's threads overlap."""
    return _create_dispatcher(function, fastmath=False)


def compile_simd_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Like `compile_kernel`, but floating-point sums may be reordered, which enables SIMD."""
    return _create_dispatcher(function, fastmath={"reassoc", "contract", "nsz"})


def _create_dispatcher[Function: Callable[..., object]](
    function: Function, fastmath: bool | set[str]
) -> Function:
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    # Numba raises RuntimeError if no cache directory is writable; each process then compiles.
    with suppress(RuntimeError):
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


class _KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # Hashed at import, because a file can be edited before the kernel is first called.
        self._code_hash = hash_modules([function.__module__])

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Initialize only Numba's runtime: importing its compiler takes longer than most jobs."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        """Add the imported modules' code: Numba inlines callees, but checks only this file."""
        return *super()._index_key(sig, codegen), self._code_hash
