"""One self-contained page. The report goes in as JSON, and the page's script only ever shows it as text."""

import base64
import hashlib
import json
from html import escape
from importlib.resources import files
from string import Template

from qnnlint.report import Report, text
from qnnlint.report.escaping import for_log
from qnnlint.report.html.content import content
from qnnlint.report.html.status import run_status

# They become one script, in this order.
_SCRIPTS = (
    *("elements", "blocks", "names", "boxes", "layout", "viewport", "drawing"),
    *("inspector", "explorer", "search", "findings", "page"),
)
_STYLES = ("page", "findings", "blocks", "graph")


def render(report: Report) -> str:
    """Pure ASCII, so that no console's encoding can break the hashes that let the script run."""
    library = _read("vendor/dagre.min.js")
    style = "\n".join(_read(f"assets/{name}.css") for name in _STYLES)
    script = "\n".join(_read(f"assets/{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_hash(library)} {_hash(script)}; style-src {_hash(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = Template(_read("assets/page.html")).substitute(
        policy=policy,
        style=style,
        plain=escape(f"{for_log(str(run_status(report)))}\n\n{text.render(report)}"),
        content=_inert_json(content(report)),
        licence=_read("vendor/dagre.min.js.LEGAL.txt"),
        library=library,
        script=script,
    )
    return page.encode("ascii", errors="xmlcharrefreplace").decode()


def _inert_json(value: object) -> str:
    """Nothing in it can end the script element, or be a command in a CI runner's log."""
    return json.dumps(value, separators=(",", ":")).replace("<", r"\u003c").replace("#", r"\u0023")


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="ascii")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
