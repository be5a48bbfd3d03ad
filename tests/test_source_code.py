import ast
import io
import tokenize
from pathlib import Path

import pytest

import hetdb
from hetdb.source_code import find_module_path, parse_module, strip_comments

DOCUMENTED_NODES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
SOURCE = '''"""Module."""

LIMIT = {"#": 1}  # comment


def scale(x):
    # comment
    """Function."""
    query = """
        select 1  # text
    """
    return x * 2, query
'''


def hash_source(directory, source):
    (directory / "module.py").write_text(source)
    return parse_module(directory / "module.py").digest


@pytest.mark.parametrize(
    ("old", "new", "is_code_edit"),
    [
        ("Module.", 'It has "quotes" and a # sign.', False),
        ('    """Function."""\n', "", False),
        ("  # comment\n\n", "\n# it's new\n\n\n", False),
        ('"#": 1', '"#": 2', True),
        ("# text", "# other text", True),
        ("x * 2", "x * 3", True),
        ("    return", "return", True),
    ],
)
def test_only_code_edits_change_the_hash(tmp_path, old, new, is_code_edit):
    assert old in SOURCE
    edited_hash = hash_source(tmp_path, SOURCE.replace(old, new))
    assert (edited_hash != hash_source(tmp_path, SOURCE)) == is_code_edit


def list_documentation(source, tree):
    """Return the comments and docstrings of `source`, according to Python's own parser."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    texts = [token.string for token in tokens if token.type == tokenize.COMMENT]
    for node in ast.walk(tree):
        if isinstance(node, DOCUMENTED_NODES) and ast.get_docstring(node) is not None:
            texts.append(ast.get_source_segment(source, node.body[0]))
    return texts


def count_visible_characters(*texts):
    return len("".join("".join(texts).split()))


def test_the_scanner_agrees_with_pythons_parser_on_every_module():
    for path in Path(hetdb.__file__).parent.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        tree = ast.parse(source)
        code, strings = strip_comments(source)
        placeholder_size = 2 * len(strings)
        size = count_visible_characters(code, *strings, *list_documentation(source, tree))
        assert size - placeholder_size == count_visible_characters(source), path

        imported = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                imported |= {node.module, *(f"{node.module}.{name.name}" for name in node.names)}
        expected = {
            name for name in imported if name.startswith("hetdb.") and find_module_path(name)
        }
        assert expected <= parse_module(path).imports, path
