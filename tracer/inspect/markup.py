"""Highlighted MLIR.

Colours are mixed with the colour of the text around them, so they suit any theme. An untrusted
notebook drops the style sheet, so what must survive is said with tags and inline backgrounds.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from html import escape

from zymase.tracer.inspect.rows import Row, cited, clipped

ORANGE, GREEN, RED, BLUE, GREY = "240,140,0", "40,170,80", "240,70,70", "60,140,255", "128,128,128"

_INKS = {"o": "#9a5cff", "t": "#00a0a0", "n": "#2f80ff", "f": "#e0508c", "s": "#808080"}
_STYLE = (
    ".zymase{font-size:13px;text-align:left}"
    "div.zymase pre{margin:4px 0!important;padding:0;max-height:50em;overflow:auto;"
    "white-space:pre!important;line-height:1.45;color:inherit;background:none;font-size:12px}"
    ".zymase summary{cursor:pointer;display:list-item}"
    ".zymase summary>code{white-space:pre;color:inherit;background:none!important}"
    ".zymase b>span{border-radius:3px;padding:0 2px}"
) + "".join(
    f".zymase .zy-{kind}{{color:color-mix(in srgb,{ink} 65%,currentColor)}}"
    for kind, ink in _INKS.items()
)

_TOKEN = re.compile(
    r"(?P<activity>enzyme_(?:active|dup|const)(?:noneed)?\b)"
    r"|(?P<enzyme>(?<!#)\benzyme\.\w+)"
    r"|(?P<t>tensor<(?:[^<>]|<\w+>)*>)"
    r"|(?P<n>(?<=dense<)[^>]+)"
    r"|(?P<f>@[\w.]+)"
    r"|(?P<o>(?<!#)\b(?:stablehlo|chlo|func)\.\w+|\b(?:module|return)\b)"
    r'|"(?!stablehlo\.)[^"]*"'  # A string may hold anything.
)
_ACTIVITY_TINTS = {"active": RED, "dup": BLUE, "const": GREY}


def framed(html: str) -> str:
    return f'<div class="zymase"><style>{_STYLE}</style>{html}</div>'


def tinted(html: str, colour: str, strength: float = 0.25) -> str:
    return f'<span style="background-color:rgba({colour},{strength})">{html}</span>'


def remark(text: str) -> str:
    return f'<i class="zy-s">{escape(text)}</i>'


def preformatted(lines: Iterable[str]) -> str:
    return "<pre>" + "\n".join(lines) + "</pre>"


def is_enzyme(row: Row) -> bool:
    return "enzyme." in row.text and any(x.lastgroup == "enzyme" for x in _TOKEN.finditer(row.text))


def highlighted(row: Row) -> str:
    parts, done = [], 0
    for token in _TOKEN.finditer(row.text):
        html = escape(token[0], quote=False)
        if token.lastgroup == "enzyme":
            html = f"<b>{tinted(html, ORANGE, 0.35)}</b>"
        elif token.lastgroup == "activity":
            kind = html.removeprefix("enzyme_").removesuffix("noneed")
            html = f"<b>{tinted(html, _ACTIVITY_TINTS[kind])}</b>"
        elif token.lastgroup:
            html = f'<span class="zy-{token.lastgroup}">{html}</span>'
        parts += [escape(row.text[done : token.start()], quote=False), html]
        done = token.end()
    return "".join(parts) + escape(row.text[done:], quote=False)


def with_source(html: str, row: Row) -> str:
    """The pointer resting on the row shows its source line."""
    if row.location is None:
        return html
    return f'<span title="{escape(clipped(cited(row.location), 200))}">{html}</span>'
