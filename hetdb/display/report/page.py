"""Assembles the report page: the verdicts, then one chapter of sections for each readout."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import jinja2

from hetdb import __version__
from hetdb.display import colours
from hetdb.display.plots.qc.readout_data import ReadoutData, read_plate_rows, read_readout_data
from hetdb.display.plots.style import use_plot_style
from hetdb.display.report import assay_sections, markup, qc_sections
from hetdb.display.report.blocks import FigureBlock, Section, TabsBlock
from hetdb.display.report.verdicts import VerdictSummary, count_plate_statuses
from hetdb.errors import format_count
from hetdb.store.statements import Connection, fetch_scalar, get_utc_now

# Returns an analysis's sections for a readout. It is called inside `use_plot_style()`.
type SectionBuilder = Callable[[Connection, str], Iterable[Section]]

# For figures, divided equally among the readouts. A section that exceeds the remainder omits them.
MAX_ANALYSIS_BYTES = 1_500_000

_TEMPLATE_DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class _Chapter:
    readout: str
    status_counts: dict[str, int]
    sections: list[tuple[str, str]]
    is_overview: bool = False


def render_report(con: Connection, title: str, section_builders: Sequence[SectionBuilder]) -> str:
    """Return the HTML report of the stored results, without refreshing them.

    Each readout's chapter has the QC sections, then those of `section_builders` in order. The
    chapters of a measurement's assays follow one that shows them together.
    """
    plate_rows = read_plate_rows(con)
    readouts = list(read_readout_data(con, plate_rows).values())
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with use_plot_style():
        chapters = list(_render_chapters(readouts, section_builders))
    return environment.get_template("page.html").render(
        title=title,
        verdicts=VerdictSummary(con, plate_rows),
        chapters=chapters,
        cell_count=fetch_scalar(con, "select coalesce(sum(n_cells), 0) from wells"),
        written_at=get_utc_now(),
        version=__version__,
        colours=colours,
        render_table=markup.render_table,
        format_count=format_count,
        style=(_TEMPLATE_DIRECTORY / "page.css").read_text(encoding="utf-8"),
        script=(_TEMPLATE_DIRECTORY / "page.js").read_text(encoding="utf-8"),
    )


def _render_chapters(
    readouts: Sequence[ReadoutData], section_builders: Sequence[SectionBuilder]
) -> Iterator[_Chapter]:
    subjects: list[ReadoutData | list[ReadoutData]] = []
    for _, group in groupby(readouts, lambda readout: readout.constants["measurement"]):
        assays = list(group)
        subjects += [assays] if len(assays) > 1 else []
        subjects += assay_sections.select_chapter_assays(assays)
    for index, subject in enumerate(subjects):
        if isinstance(subject, ReadoutData):
            yield _render_chapter(subject, index, len(subjects), section_builders)
            continue
        sections = assay_sections.build_assay_sections(subject, 1 / len(subjects))
        yield _Chapter(
            f"{subject[0].constants['measurement']}: {format_count(len(subject), 'assay')}",
            count_plate_statuses(row for assay in subject for row in assay.plates),
            [
                (section.title, markup.render_blocks(section.blocks, f"r{index}s{number}"))
                for number, section in enumerate(sections)
            ],
            is_overview=True,
        )


def _render_chapter(
    readout: ReadoutData, index: int, readout_count: int, section_builders: Sequence[SectionBuilder]
) -> _Chapter:
    """Render each section as it is built, so that only one section's figures are in memory."""
    rendered: list[tuple[str, str]] = []

    def render_section(section: Section) -> str:
        return markup.render_blocks(section.blocks, f"r{index}s{len(rendered)}")

    for section in qc_sections.build_qc_sections(readout, budget_fraction=1 / readout_count):
        rendered.append((section.title, render_section(section)))
    remaining_bytes = MAX_ANALYSIS_BYTES / readout_count
    for build_sections in section_builders:
        for section in build_sections(readout.con, readout.name):
            text_html = render_section(_remove_figures(section))
            html = render_section(section) if remaining_bytes > 0 else text_html
            if (figure_bytes := len(html) - len(text_html)) > remaining_bytes:
                html, figure_bytes = text_html, 0
            rendered.append((section.title, html))
            remaining_bytes -= max(figure_bytes, 0)
    return _Chapter(readout.name, count_plate_statuses(readout.plates), rendered)


def _remove_figures(section: Section) -> Section:
    text_blocks = [
        block for block in section.blocks if not isinstance(block, FigureBlock | TabsBlock)
    ]
    note = "The plots are left out to keep this file small; “hetdb plot” draws them."
    return Section(section.title, text_blocks + [note] * (len(text_blocks) < len(section.blocks)))
