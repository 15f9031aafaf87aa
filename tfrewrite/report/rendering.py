"""A report as text for a terminal, and as one self-contained page."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfrewrite.report.findings import Finding, Report

#: Pieces of text, each with the name of a `rich` style.
Line = list[tuple[str, str]]
_PLACES_SHOWN = 3
_COLOURS = {"fixed": "green", "fixable": "yellow", "on host": "blue", "unsupported": "red"}

# Every selector starts at .tfrewrite, so that in a notebook the rest of the page is left alone.
_STYLE = """
.tfrewrite { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 1rem auto; padding: 0 1rem; }
.tfrewrite h1 { font-size: 1.3rem; margin: 0 0 .3rem; }
.tfrewrite h2 { font-size: 1rem; margin: 0; }
.tfrewrite h3 { font-size: .8rem; margin: .4rem 0 .2rem; opacity: .7; }
.tfrewrite p, .tfrewrite li, .tfrewrite h2 { margin: .3rem 0; overflow-wrap: anywhere; }
.tfrewrite section { border: 1px solid #8885; border-left: 5px solid var(--tone); border-radius: 4px;
  margin: .9rem 0; padding: .5rem .9rem; }
.tfrewrite .fixed { --tone: #1a7f37; } .tfrewrite .fixable { --tone: #9a6700; }
.tfrewrite .host { --tone: #0969da; } .tfrewrite .unsupported { --tone: #cf222e; }
.tfrewrite .status { background: var(--tone); color: #fff; border-radius: 3px; font-size: .8rem; padding: .1rem .4rem; }
.tfrewrite .place { font-family: ui-monospace, monospace; font-weight: normal; }
.tfrewrite .graphs { display: flex; flex-wrap: wrap; gap: 0 1rem; }
.tfrewrite .graphs > div { flex: 1 1 22rem; min-width: 0; }
.tfrewrite pre { background: #8881; font-size: .8rem; margin: 0; max-height: 16rem; overflow: auto; padding: .5rem; }
"""


def lines(report: Report) -> list[Line]:
    found = [line for alike in _grouped(report) for line in _describe(alike)]
    found += [[("note: ", "cyan"), (note, "")] for note in report.notes]
    # Names come from the model, and must not be able to steer the terminal.
    return [[(printable(text), style) for text, style in line] for line in [*found, [(summary(report), "bold")]]]


def summary(report: Report) -> str:
    statuses = [finding.status for finding in report.findings]
    counts = [f"{statuses.count(status)} {status}" for status in _COLOURS if status in statuses]
    text = f"{report.target}: {', '.join(counts) or 'nothing to fix'}. Judged by {report.judge}. {_checked(report)}."
    if report.quantization_error is not None:
        text += f" Quantisation then changes an output by up to {report.quantization_error:.2%}."
    if report.file_bytes is not None:
        text += f" The file has {report.file_bytes:,} bytes and {report.op_count:,} ops."
    if report.arena_bytes is not None:
        text += f" It needs an arena of {report.arena_bytes:,} bytes."
    if report.interpreter_seconds is not None:
        text += f" A call takes {report.interpreter_seconds * 1e3:,.3f} ms in the interpreter here."
    return text


def _checked(report: Report) -> str:
    if not report.checks:
        return "It needs no check of the whole" if report.verified else "The whole is unverified"
    incomplete = report.ok and report.verified is False
    return "Checked: " + "; ".join(report.checks) + (". A part is unverified" if incomplete else "")


def fragment(report: Report) -> str:
    notes = "".join(f"<li>{_text(note)}</li>" for note in report.notes)
    sections = "".join(_section(alike) for alike in _grouped(report))
    return (
        f'<style>{_STYLE}</style><div class="tfrewrite"><h1>tfrewrite report</h1><p>{_text(summary(report))}</p>'
        f"{sections}{f'<h2>Notes</h2><ul>{notes}</ul>' if notes else ''}</div>"
    )


def page(report: Report) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        f"<title>tfrewrite report: {_text(report.target)}</title></head><body>{fragment(report)}</body></html>\n"
    )


def _grouped(report: Report) -> list[list[Finding]]:
    """Findings that differ only in their place are told once."""
    groups: dict[tuple[str | None, ...], list[Finding]] = {}
    for finding in report.findings:
        groups.setdefault((finding.op, finding.status, finding.rule, finding.reason), []).append(finding)
    return list(groups.values())


def _describe(alike: list[Finding]) -> list[Line]:
    first = alike[0]
    where = ", ".join(finding.location for finding in alike[:_PLACES_SHOWN])
    where += f" and {len(alike) - _PLACES_SHOWN} more" if len(alike) > _PLACES_SHOWN else ""
    status = (f"[{first.status}]", _COLOURS.get(first.status, ""))
    found = [[(where, "bold"), (f": {first.op} ", ""), status, (f" {first.reason}", "")]]
    if first.status in ("fixed", "fixable"):
        found.append([(f"    rule {first.rule}, {_measured(alike)}", "")])
    if first.remedy:
        found.append([("    help: ", "cyan"), (first.remedy, "")])
    return found


def _measured(alike: list[Finding]) -> str:
    worst = max(alike, key=lambda finding: -1.0 if finding.max_error is None else finding.max_error)
    if worst.tolerance is None:
        return "unverified"
    if worst.max_error is None:
        return "compared as a distribution"
    return f"largest error {worst.max_error:.1e} (tolerance {worst.tolerance:.0e})"


def _section(alike: list[Finding]) -> str:
    first = alike[0]
    places = ", ".join(finding.location for finding in alike)
    parts = [
        f'<h2><span class="status">{_text(first.status)}</span> {_text(first.op)} '
        f'<span class="place">{_text(places)}</span></h2><p>{_text(first.reason)}</p>'
    ]
    if first.status in ("fixed", "fixable"):
        parts.append(f"<p>Rule <b>{_text(first.rule or '')}</b>: {_measured(alike)}</p>")
    if first.remedy:
        parts.append(f"<p><b>Help:</b> {_text(first.remedy)}</p>")
    parts += [f"<p>Not applied: {_text(why)}</p>" for why in first.not_applied]
    graphs = [(title, text) for title, text in (("Before", first.before), ("After", first.after)) if text]
    panels = "".join(f"<div><h3>{title}</h3><pre>{html.escape(text)}</pre></div>" for title, text in graphs)
    return f'<section class="{_text(first.status)}">{"".join(parts)}<div class="graphs">{panels}</div></section>'


def _text(text: str) -> str:
    return html.escape(printable(text))


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
