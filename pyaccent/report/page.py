"""Writers of a report as Markdown, as a self-contained HTML page, and as text for a terminal."""

from __future__ import annotations

import base64
import html
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pyaccent.io.atomic import write_text
from pyaccent.report.tables import ReportTable, escape_markdown

_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: break-word }
h1, h2, h3 { line-height: 1.25 }
h2 { margin-top: 2.5rem; padding-bottom: .25rem; border-bottom: 2px solid #ddd }
h3 { margin-top: 2rem }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .5rem; border-bottom: 1px solid #ddd; text-align: left }
th { vertical-align: bottom; border-color: #888 }
td { vertical-align: top }
.number { text-align: right }
td.number { white-space: nowrap }
.long { overflow-wrap: anywhere; min-width: 20ch }
.highlight { background: #eef5fc }
.notice { padding: .5rem 1rem; border-left: 4px solid #c77700; background: #fff6e5 }
pre { overflow-x: auto; font-size: .85rem; background: #f6f6f6; padding: .5rem }
.wide { overflow-x: auto; margin: 1rem 0 }
img { max-width: 100% }
"""


@dataclass(frozen=True)
class PreformattedText:
    """Lines whose spacing is kept, in a monospaced font."""

    text: str


@dataclass(frozen=True)
class Notice:
    """A paragraph that stands out, because it qualifies the results."""

    text: str


class TableOfContents:
    """Links to the sections after the one that has this part."""


ReportPart = str | Notice | ReportTable | PreformattedText | TableOfContents | Path


@dataclass(frozen=True)
class ReportSection:
    """A heading and its parts: paragraphs, tables, and PNG files in the report's directory."""

    title: str
    parts: Sequence[ReportPart]
    subsections: Sequence[ReportSection] = ()


class _Heading(NamedTuple):
    section: ReportSection
    level: int  # 1 for the page's title
    anchor: str


def _list_headings(sections: Sequence[ReportSection]) -> list[_Heading]:
    """Return every section and subsection in order, with the anchors that GitHub gives them."""

    def walk_section(section: ReportSection, level: int) -> Iterator[_Heading]:
        slug = re.sub(r"[^\w -]", "", section.title.lower()).replace(" ", "-")
        yield _Heading(section, level, f"{slug}-{slug_counts[slug]}" if slug_counts[slug] else slug)
        slug_counts[slug] += 1
        for subsection in section.subsections:
            yield from walk_section(subsection, level + 1)

    slug_counts = Counter[str]()
    return [
        heading
        for index, section in enumerate(sections)
        for heading in walk_section(section, 2 if index else 1)
    ]


def write_markdown(sections: Sequence[ReportSection], path: Path) -> None:
    """Write `sections` to `path`, with links to the images. The first heading is the title."""
    headings = _list_headings(sections)
    blocks = []
    for index, (section, level, _) in enumerate(headings):
        blocks.append(f"{'#' * level} {escape_markdown(section.title)}")
        for part in section.parts:
            if isinstance(part, Path):
                blocks.append(f"![{part.stem}]({part.name})")
            elif isinstance(part, ReportTable):
                blocks.append(part.as_markdown())
            elif isinstance(part, PreformattedText):
                blocks.append(textwrap.indent(part.text, "    "))
            elif isinstance(part, Notice):
                blocks.append(f"> **{escape_markdown(part.text)}**")
            elif isinstance(part, TableOfContents):
                blocks.append(_format_markdown_contents(headings[index + 1 :]))
            else:
                blocks.append(escape_markdown(part))
    write_text(path, "\n\n".join(blocks) + "\n")


def _format_markdown_contents(headings: Sequence[_Heading]) -> str:
    return "\n".join(
        f"{'  ' * (level - 2)}- [{escape_markdown(section.title)}](#{anchor})"
        for section, level, anchor in headings
    )


def write_html(sections: Sequence[ReportSection], path: Path) -> None:
    """Write `sections` to `path`, with the images embedded. The first heading is the title."""
    blocks = [
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>",
        '<meta name=viewport content="width=device-width, initial-scale=1">',
        f'<meta http-equiv=Content-Security-Policy content="{_CONTENT_SECURITY_POLICY}">',
        f"<title>{html.escape(sections[0].title)}</title>\n<style>{_STYLE}</style>",
    ]
    headings = _list_headings(sections)
    for index, (section, level, anchor) in enumerate(headings):
        title = html.escape(section.title)
        blocks.append(f'<h{level} id="{anchor}">{title}</h{level}>')
        for part in section.parts:
            if isinstance(part, Path):
                png_base64 = base64.b64encode(part.read_bytes()).decode()
                blocks.append(f'<p><img alt="{title}" src="data:image/png;base64,{png_base64}">')
            elif isinstance(part, ReportTable):
                blocks.append(part.as_html())
            elif isinstance(part, PreformattedText):
                blocks.append(f"<pre>{html.escape(part.text)}</pre>")
            elif isinstance(part, Notice):
                blocks.append(f"<p class=notice>{html.escape(part.text)}")
            elif isinstance(part, TableOfContents):
                blocks.append(f"<nav>{_format_html_contents(headings[index + 1 :])}</nav>")
            else:
                blocks.append(f"<p>{html.escape(part)}")
    write_text(path, "\n".join(blocks) + "\n")


def _format_html_contents(headings: Sequence[_Heading]) -> str:
    markup = ""
    open_level = 1
    for section, level, anchor in headings:
        markup += "<ul>" * (level - open_level) + "</ul>" * (open_level - level)
        markup += f'\n<li><a href="#{anchor}">{html.escape(section.title)}</a>'
        open_level = level
    return markup + "</ul>" * (open_level - 1)


def format_as_text(sections: Sequence[ReportSection]) -> str:
    """Return the titles, paragraphs and tables of `sections`, for a terminal."""
    lines = []
    for section, _, _ in _list_headings(sections):
        lines.append(f"\n{section.title}")
        for part in section.parts:
            if isinstance(part, ReportTable):
                lines.append(part.as_text())
            elif isinstance(part, Notice | PreformattedText):
                lines.append(part.text)
            elif isinstance(part, str):
                lines.append(part)
    return "\n".join(lines)
