"""Renders the blocks of a section as HTML, escaping all text."""

import base64
import json
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from html import escape
from itertools import compress
from typing import Any

import numpy as np
from markupsafe import Markup

from hetdb.display.formatting import format_significant
from hetdb.display.plots.style import FONT_FAMILIES, render_svg
from hetdb.display.report.blocks import Block, FigureBlock, TableBlock, TabsBlock

# A longer table scrolls, and gets a search box.
_LONG_TABLE_ROWS = 15
_MISSING_VALUE_CODE = 65535

_SVG_PATH_PATTERN = re.compile(r'<path d="[^"]*"')
_EXCESS_PRECISION_PATTERN = re.compile(r"(?<=\.\d)\d+| (?=\n)|\n")
_GROUP_ID_PATTERN = re.compile(r'<g id="[^"]*"')
_SVG_SIZE_PATTERN = re.compile(r'width="([\d.]+)pt" height="[\d.]+pt"')
_FONT_DECLARATION = f"font-family: {FONT_FAMILIES};"


def render_blocks(blocks: Iterable[Block], id_prefix: str) -> Markup:
    """Return the HTML of `blocks`. `id_prefix` must be unique in the page."""
    html = []
    for index, block in enumerate(blocks):
        if isinstance(block, FigureBlock):
            html.append(_render_figure(block))
        elif isinstance(block, TableBlock):
            html.append(render_table(block))
        elif isinstance(block, TabsBlock):
            html.append(_render_tabs(block, f"{id_prefix}b{index}"))
        else:
            html.append(f"<p>{escape(block)}</p>")
    return Markup("\n".join(html))


def render_table(block: TableBlock) -> Markup:
    """Return the HTML of `block`, with numbers right-aligned; empty if it has no rows.

    A column with no value is omitted.
    """
    if not block.rows:
        return Markup()
    block = _drop_empty_columns(block)
    columns = zip(*block.rows, strict=True)
    attributes = [" class=num" if any(map(_is_number, column)) else "" for column in columns]
    head = "".join(
        f"<th{attribute}>{escape(name)}"
        for attribute, name in zip(attributes, block.columns, strict=True)
    )
    printed_count = block.max_printed_rows or len(block.rows)
    body = "\n".join(
        ("<tr class=first-unprinted>" if index == printed_count else "<tr>")
        + "".join(
            f"<td{attribute}>{_render_cell(value)}"
            for attribute, value in zip(attributes, row, strict=True)
        )
        for index, row in enumerate(block.rows)
    )
    caption_text = escape(block.caption)
    if block.omitted_count:
        caption_text += f" {block.omitted_count:,} more rows are neither shown nor searched."
    if printed_count < len(block.rows):
        caption_text += (
            f" <span class=print-only>The first {printed_count:,} of {len(block.rows):,} rows are "
            "printed; the HTML file has the others.</span>"
        )
    caption = f"<p class=caption>{caption_text}</p>" if caption_text else ""
    css_class = "table-container" + " scrollable" * (len(block.rows) > _LONG_TABLE_ROWS)
    return Markup(
        f'<div class="{css_class}"><table><thead><tr>{head}<tbody>{body}</table></div>{caption}'
    )


def _drop_empty_columns(block: TableBlock) -> TableBlock:
    is_kept = [any(map(_render_cell, column)) for column in zip(*block.rows, strict=True)]
    rows = [list(compress(row, is_kept)) for row in block.rows]
    return replace(block, columns=list(compress(block.columns, is_kept)), rows=rows)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal | np.number) and not isinstance(value, bool)


def _render_cell(value: Any) -> str:
    if isinstance(value, Markup):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}".replace("-", "−")
    if _is_number(value):
        return format_significant(float(value)) if math.isfinite(value) else ""
    if isinstance(value, datetime):
        return f"<time>{value:%Y-%m-%d %H:%M}</time>"
    return "" if value is None else escape(str(value))


def _render_tabs(tabs: TabsBlock, id_prefix: str) -> str:
    """Return figures that radio buttons switch between, which works without JavaScript."""
    if len(tabs.figures) == 1:
        return _render_figure(*tabs.figures.values())
    panes = (
        f"<label><input type=radio name={id_prefix}{' checked' * (index == 0)}>"
        f"{escape(label)}</label>{_render_figure(block)}"
        for index, (label, block) in enumerate(tabs.figures.items())
    )
    return f"<div class=tabs>{''.join(panes)}</div>"


def _render_figure(block: FigureBlock) -> str:
    svg = render_svg(block.figure)
    svg = _SVG_PATH_PATTERN.sub(
        lambda path: _EXCESS_PRECISION_PATTERN.sub("", path[0]), svg[svg.index("<svg") :]
    )
    # The page supplies the font, and the same group ids would recur in every figure.
    svg = _GROUP_ID_PATTERN.sub("<g", svg).replace(_FONT_DECLARATION, "")
    aria_attributes = f'role="img" aria-label="{escape(block.caption)}"'
    svg = _SVG_SIZE_PATTERN.sub(
        lambda size: f'{aria_attributes} style="width:{float(size[1]) / 7.2:.0f}%"', svg, 1
    )
    hover_data = getattr(block.figure, "hover_data", None)
    data_attribute = f" data-hover='{_encode_hover_data(hover_data)}'" if hover_data else ""
    return f"<figure{data_attribute}>{svg}<figcaption>{escape(block.caption)}</figcaption></figure>"


def _encode_hover_data(hover_data: dict[str, Any]) -> str:
    """Return `hover_data` as JSON for an attribute in single quotes.

    Its `values` become base64 of 16-bit codes, which page.js decodes as `low + code * step`.
    """
    if (values := hover_data.get("values")) is not None:
        low, high = np.nanmin(values), np.nanmax(values)
        # Extreme outliers are dropped, or the step would be too coarse for the other wells.
        p1, p99 = np.nanpercentile(values, (1, 99))
        margin = 20 * (p99 - p1) or high - low
        low, high = max(low, p1 - margin), min(high, p99 + margin)
        is_count = np.nanmax(values % 1) in (0, 0.5) and high - low < _MISSING_VALUE_CODE / 2
        step = 0.5 if is_count else (high - low) / (_MISSING_VALUE_CODE - 1) or 1
        codes = np.round((values - low) / step)
        is_in_range = (codes >= 0) & (codes < _MISSING_VALUE_CODE)
        packed = np.where(is_in_range, codes, _MISSING_VALUE_CODE).astype("<u2")
        text = base64.b64encode(packed.tobytes()).decode()
        hover_data = hover_data | {"values": text, "low": low, "step": step}
    document = json.dumps(hover_data, separators=(",", ":"))
    return escape(document, quote=False).replace("'", "&#39;")
