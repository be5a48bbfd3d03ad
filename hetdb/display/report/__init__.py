"""The HTML report: one file that needs no network."""

from dataclasses import dataclass
from pathlib import Path

import jinja2

from hetdb import __version__
from hetdb.display import colours
from hetdb.display.plots import topics
from hetdb.display.qc.plates import Readout, read_readouts
from hetdb.display.report import markup, qc_sections
from hetdb.display.report.verdicts import Verdicts, tally
from hetdb.display.sections import Picture, Section, Tabs
from hetdb.display.style import styled
from hetdb.errors import counted
from hetdb.store.statements import Connection, now, scalar

# Past its share of this, a readout's further analyses come without their plots.
MOST_BYTES_OF_ANALYSES = 1_500_000

_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class _Chapter:
    readout: str
    tally: dict[str, int]
    sections: list[tuple[str, str]]


def render(con: Connection, title: str) -> str:
    """Return the page, from the stored results as they stand."""
    readouts = list(read_readouts(con).values())
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with styled():
        chapters = [_chapter(readout, n, len(readouts)) for n, readout in enumerate(readouts)]
    return pages.get_template("page.html").render(
        title=title,
        verdicts=Verdicts(con, readouts),
        chapters=chapters,
        n_cells=scalar(con, "select coalesce(sum(n_cells), 0) from wells"),
        written_at=now(),
        version=__version__,
        colours=colours,
        table=markup.table,
        counted=counted,
        style=(_FOLDER / "page.css").read_text(encoding="utf-8"),
        script=(_FOLDER / "page.js").read_text(encoding="utf-8"),
    )


def _chapter(readout: Readout, number: int, n_readouts: int) -> _Chapter:
    """Turn each section into HTML at once, so that only one's figures are held at a time."""
    written: list[tuple[str, str]] = []

    def as_html(section: Section) -> str:
        return markup.blocks(section.blocks, f"r{number}s{len(written)}")

    for section in qc_sections.sections(readout, share=1 / n_readouts):
        written.append((section.title, as_html(section)))
    room = MOST_BYTES_OF_ANALYSES / n_readouts
    for topic in topics():
        for section in topic.sections(readout.con, readout.name):
            if room <= 0 or len(html := as_html(section)) > room:
                html = as_html(_without_pictures(section))
            written.append((section.title, html))
            room -= len(html)
    return _Chapter(readout.name, tally(readout.plates), written)


def _without_pictures(section: Section) -> Section:
    rest = [block for block in section.blocks if not isinstance(block, Picture | Tabs)]
    note = "The plots are left out to keep this file small; “hetdb plot” draws them."
    return Section(section.title, rest + [note] * (len(rest) < len(section.blocks)))
