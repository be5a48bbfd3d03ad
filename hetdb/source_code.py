"""Hashes hetdb's Python modules without their comments and docstrings, and finds their imports.

Every command that computes results hashes dozens of modules, so this uses regular expressions:
`ast` and `tokenize` take about ten times as long. The hash is the same on every Python version.
"""

import hashlib
import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

_PACKAGE_PARENT = Path(__file__).parent.parent
_MAX_CACHED_MODULES = 1024

# Strings and comments are matched together, so that a "#" in a string starts no comment.
_STRING_OR_COMMENT_PATTERN = re.compile(
    r'''("""[^"\\]*+(?:(?:\\.|"(?!""))[^"\\]*+)*+"""'''
    r"""|'''[^'\\]*+(?:(?:\\.|'(?!''))[^'\\]*+)*+'''"""
    r'''|"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'''
    r"""|'[^'\\\n]*+(?:\\.[^'\\\n]*+)*+'"""
    r"|#[^\n]*+)",
    re.DOTALL,
)
# The code before a docstring: the end of a `def` or `class` header.
_HEADER_END_PATTERN = re.compile(r":\s*\n *r?\Z")
# Matches the module names in import statements, and those in strings for `import_module`.
_MODULE_REFERENCE_PATTERN = re.compile(r"(hetdb(?:\.\w+)*)(?: import (\([^)]*\)|.*))?")


@dataclass(frozen=True)
class ModuleCode:
    """The hash of a module's code, the hetdb modules that it names, and its string literals."""

    digest: str
    imports: frozenset[str]
    strings: tuple[str, ...]


def compute_digest(*parts: object) -> str:
    """Return a hash of the `repr` of `parts`, for detecting changes."""
    return hashlib.md5(repr(parts).encode(), usedforsecurity=False).hexdigest()


def find_reachable[Node: Hashable](
    roots: Iterable[Node], get_dependencies: Callable[[Node], Iterable[Node]]
) -> set[Node]:
    """Return `roots` and their transitive dependencies. The graph may have cycles."""
    reachable = set(roots)
    pending = list(reachable)
    while pending:
        new_nodes = set(get_dependencies(pending.pop())) - reachable
        reachable |= new_nodes
        pending += new_nodes
    return reachable


def strip_comments(source: str) -> tuple[str, list[str]]:
    """Return Python `source` without comments, docstrings and blank lines, and its strings.

    Each string literal in the returned code is replaced by `""`.
    """
    first_code, *tokens = _STRING_OR_COMMENT_PATTERN.split(source)
    code_parts, strings = [], []
    preceding_code = first_code  # Since the last string, with comments removed.
    is_module_start = True
    for token, following_code in zip(tokens[::2], tokens[1::2], strict=True):
        if token[0] == "#":
            preceding_code += following_code
            continue
        is_docstring = token.startswith('"""') and (
            (is_module_start and preceding_code.strip() in ("", "r"))
            or _HEADER_END_PATTERN.search(preceding_code)
        )
        if is_docstring:
            code_parts.append(preceding_code.removesuffix("r"))
        else:
            code_parts.append(preceding_code + '""')
            strings.append(token)
        preceding_code, is_module_start = following_code, False
    lines = map(str.rstrip, "".join([*code_parts, preceding_code]).splitlines())
    return "\n".join(filter(None, lines)), strings


def parse_module(path: Path) -> ModuleCode:
    """Return the code hash, imports and strings of the Python file at `path`."""
    code, strings = strip_comments(path.read_text(encoding="utf-8"))
    module_names = set()
    for name, members in _MODULE_REFERENCE_PATTERN.findall("\n".join([code, *strings])):
        # `from package import member` may import a module or an attribute.
        module_names.add(name)
        if (module_path := find_module_path(name)) and module_path.name == "__init__.py":
            module_names.update(f"{name}.{member}" for member in re.findall(r"\w+", members))
    # The root package only re-exports the API, and nearly every message contains its name.
    imports = frozenset(filter(find_module_path, module_names - {"hetdb"}))
    return ModuleCode(compute_digest(code, strings), imports, tuple(strings))


@lru_cache(_MAX_CACHED_MODULES)
def find_module_path(name: str) -> Path | None:
    """Return the file of the hetdb module `name` without importing it, or None if there is none."""
    stem = _PACKAGE_PARENT.joinpath(*name.split("."))
    return next(filter(Path.is_file, (stem.with_suffix(".py"), stem / "__init__.py")), None)


@lru_cache(_MAX_CACHED_MODULES)
def read_module(name: str) -> ModuleCode:
    """Return the parsed hetdb module `name`, which is empty if it does not exist.

    Like an import, this reads the file once per process, so the hash describes the running code.
    """
    path = find_module_path(name)
    return parse_module(path) if path else ModuleCode("", frozenset(), ())


def hash_modules(names: Iterable[str]) -> str:
    """Return a hash of the code of the hetdb modules `names` and of those that they import."""
    reachable = find_reachable(names, lambda name: read_module(name).imports)
    return compute_digest([(name, read_module(name).digest) for name in sorted(reachable)])
