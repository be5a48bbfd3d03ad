"""The lifetime image type, and a reader for the matrices that SPCImage exports."""

import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hetdb.errors import InputError, format_suggestions
from hetdb.images.masks import check_same_size
from hetdb.stats.groups import Floats

_SUFFIX_PATTERN = re.compile(
    r"_(photons|chi|t[1-3m]|a[1-3](\[%\])?|color coded value)\.asc$", re.IGNORECASE
)


class LifetimeImage(NamedTuple):
    """One fluorophore's planes: `intensity`, `a1` in percent, and `t1`, `t2` and `tm` in ps.

    A pixel that was not fitted is NaN in all but `intensity`. `fitted_by` names the fit method.
    """

    planes: dict[str, Floats]
    fitted_by: str


def find_spcimage_files(path: Path) -> dict[str, Path]:
    """Return an export's matrix files by quantity. `path` is one of them, or their prefix."""
    prefix = _SUFFIX_PATTERN.sub("", path.name).casefold()
    siblings = sorted(path.parent.iterdir()) if path.parent.is_dir() else []
    exports = [(file, match) for file in siblings if (match := _SUFFIX_PATTERN.search(file.name))]
    files = {
        match[1].lower(): file
        for file, match in exports
        if file.name[: match.start()].casefold() in (prefix, prefix.removesuffix("_"))
    }
    if not files:
        prefixes = [file.name[: match.start()] for file, match in exports]
        raise InputError(
            f"{path} is neither an .sdt file nor a matrix exported by SPCImage (NAME_t1.asc, ...), "
            f"nor their NAME. {format_suggestions(path.name, prefixes)}"
        )
    return _select_required_files(path, files)


def read_spcimage(path: Path) -> LifetimeImage:
    """Read an export of one to three components. τₘ = Σ αᵢτᵢ, with the αᵢ summing to 1."""
    files = find_spcimage_files(path)
    matrices = {name: read_numeric_matrix(file) for name, file in files.items()}
    check_same_size({files[name]: matrix for name, matrix in matrices.items()})
    taus = np.array([matrices[name] for name in ("t1", "t2", "t3") if name in matrices])
    amplitudes = [matrices[name] for name in ("a1", "a2", "a3") if name in matrices]
    if len(amplitudes) < len(taus):
        amplitudes.append(100 - sum(amplitudes, np.zeros_like(taus[0])))
    # SPCImage writes 0 for a pixel that it did not fit.
    is_fitted = (taus[0] > 0) & (np.sum(amplitudes, axis=0) > 0)
    fractions = np.array(amplitudes) / np.where(is_fitted, np.sum(amplitudes, axis=0), np.nan)
    taus = np.where(is_fitted, taus, np.nan)
    planes = {
        "intensity": matrices["photons"],
        "a1": 100 * fractions[0],
        "t1": taus[0],
        "t2": taus[min(1, len(taus) - 1)],
        "tm": (fractions * taus).sum(axis=0),
    }
    return LifetimeImage(planes, "SPCImage")


def read_numeric_matrix(path: Path, delimiters: str = "") -> Floats:
    """Read a text file of rows of numbers, separated by whitespace or any of `delimiters`."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        spaced = text.translate(dict.fromkeys(map(ord, delimiters), " "))
        with warnings.catch_warnings(action="error"):
            return np.loadtxt(spaced.splitlines(), ndmin=2)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its name.") from error
    except (ValueError, UserWarning) as error:
        raise InputError(
            f"{path} is not rows of numbers of one length ({str(error).partition(';')[0]}).\n"
            "Export it again, with no header and with a point as the decimal mark."
        ) from error


def _select_required_files(path: Path, files: dict[str, Path]) -> dict[str, Path]:
    """Return the `files` to read, or raise if one is missing. The last percentage is optional."""
    lifetimes = [name for name in ("t1", "t2", "t3") if name in files or name == "t1"]
    components = range(1, int(lifetimes[-1][1]) + 1)
    is_absolute = "a1[%]" not in files and "a1" in files
    amplitudes = [f"a{component}" + ("" if is_absolute else "[%]") for component in components]
    required = ["photons", *(f"t{component}" for component in components), *amplitudes]
    optional = set() if is_absolute else {amplitudes[-1]}
    # An amplitude file without its lifetime file means that the export is incomplete.
    if len(components) < 3 and any(name.startswith(f"a{len(components) + 1}") for name in files):
        required.append(f"t{len(components) + 1}")
    elif len(components) == 1 and not is_absolute and amplitudes[0] in files:
        required.append("t2")
    if missing := [name for name in required if name not in files.keys() | optional]:
        raise InputError(
            f"the SPCImage export {path} lacks {', '.join(f'_{name}.asc' for name in missing)}.\n"
            "Export the matrices of photons, a1[%], t1 and t2 to one directory."
        )
    return {name.removesuffix("[%]"): files[name] for name in required if name in files}
