"""One self-contained page."""

from html import escape

from qnnlint.report import Report, text


def render(report: Report) -> str:
    return f'<!doctype html>\n<meta charset="utf-8">\n<title>qnnlint</title>\n<pre>{escape(text.render(report))}</pre>\n'
