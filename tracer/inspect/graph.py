"""The dataflow graph as SVG.

Text stands only on opaque fills and lines are mid-grey, so one picture suits every theme.
"""

from __future__ import annotations

import base64
import itertools
import re
from html import escape
from typing import NamedTuple

from zymase.ir import Function, Location
from zymase.tracer.inspect.dataflow import Node, Panel, panels_of
from zymase.tracer.inspect.layout import arrange
from zymase.tracer.inspect.rows import cited, clipped, count_ops, counted

_FILLS = ("#cfe3ff", "#d3f0d0", "#fbd9e6", "#fff0b8", "#e3d8fb", "#c8eeec", "#ecdcc8", "#e2ecb4")
_PLAIN, _INK, _LINE, _ENZYME = "#ececec", "#1c1c1c", "#888888", "#e87800"
_CHARACTER, _LEADING, _DROP, _MARGIN, _PAGE = 6.7, 13, 20, 10, 900
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class _Area(NamedTuple):
    left: float
    right: float
    bottom: int


def _highest_room(taken: list[_Area], width: float) -> tuple[int, float]:
    """The top and the left of the highest free place on the page."""

    def top(left: float) -> int:
        above = (x for x in taken if x.left < left + width + _MARGIN and left < x.right + _MARGIN)
        return max(x.bottom for x in above) + _MARGIN

    lefts = [x.right + _MARGIN for x in taken if x.right + _MARGIN + width <= _PAGE]
    return min((top(left), left) for left in [1, *lefts])


class Graph:
    """Ops take the colour and the number of their source line, which the key spells out."""

    def __init__(self, main: Function, limit: int) -> None:
        panels = list(panels_of(main, limit))
        nodes = [node for panel in panels for node in panel.nodes]
        lines = sorted({node.location for node in nodes if node.location})
        self._keys = {location: n for n, location in enumerate(lines)}
        drawn = sum(node.is_op for node in nodes)
        self._caption = f"dataflow graph of {main.name}, {counted(drawn, 'op')}"
        if (total := count_ops(main).total()) > limit:
            self._caption += f" of {total:,}"
        self.svg = self._page(panels)
        """A whole SVG file."""

    def __repr__(self) -> str:
        return f"<{self._caption}>"

    def _repr_html_(self) -> str:
        """An image, because an untrusted notebook drops inline SVG."""
        source = f"data:image/svg+xml;base64,{base64.b64encode(self.svg.encode()).decode()}"
        image = f'<img src="{source}" alt="{escape(self._caption)}" style="max-width:none">'
        return f'<div style="max-height:75em;overflow:auto">{image}</div>'

    def _fill(self, location: Location | None) -> str:
        return _FILLS[self._keys[location] % len(_FILLS)] if location else _PLAIN

    def _page(self, panels: list[Panel]) -> str:
        parts: list[str] = []
        widest, top = 0.0, 1
        for location, number in self._keys.items():
            text = f"#{number + 1:<2} {clipped(cited(location), 120)}"
            parts.append(_tag(1, top, text, self._fill(location)))
            widest, top = max(widest, 1 + _width(text)), top + _LEADING + 6
        taken = [_Area(0, _PAGE, top)]
        for panel in panels:
            drawing, width, height = self._panel(panel)
            top, left = _highest_room(taken, width)
            parts.append(f'<g transform="translate({left:.0f},{top})">{drawing}</g>')
            taken.append(_Area(left, left + width, top + height))
            widest = max(widest, left + width)
        bottom = max(x.bottom for x in taken)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{widest + 2:.0f}" '
            f'height="{bottom + 2:.0f}" font-family="monospace" font-size="11" fill="{_INK}" '
            'xml:space="preserve"><marker id="zymase-tip" viewBox="0 0 6 6" refX="5" refY="3" '
            'markerUnits="userSpaceOnUse" markerWidth="6" markerHeight="6" orient="auto">'
            f'<path d="M0 0L6 3L0 6z" fill="{_LINE}"/></marker>{"".join(parts)}</svg>'
        )

    def _panel(self, panel: Panel) -> tuple[str, float, int]:
        nodes = [self._numbered(node) for node in panel.nodes]
        widths = [max(map(_width, node.lines)) for node in nodes]
        layers, centres, routes, width = arrange(widths, [edge[:2] for edge in panel.edges])
        heights = [0] * (max(layers) + 1)
        for node, layer in zip(nodes, layers, strict=False):
            heights[layer] = max(heights[layer], _height(node))
        tops = list(itertools.accumulate((h + _DROP for h in heights), initial=3 * _MARGIN))
        centres = [centre + _MARGIN for centre in centres]
        width, height = max(width + 2 * _MARGIN, _width(panel.title)), tops[-1] - _DROP + _MARGIN

        parts = [f'<rect width="{width:.0f}" height="{height}" fill="none" stroke="{_LINE}"/>']
        parts.append(_tag(0, 0, panel.title, _PLAIN))
        for edge, route in zip(panel.edges, routes, strict=True):
            first = layers[edge.source]
            path = f"M{centres[edge.source]:.0f} {tops[first] + _height(nodes[edge.source])}"
            for layer, (a, b) in enumerate(itertools.pairwise(route), first + 1):
                start, end, y = centres[a], centres[b], tops[layer]
                if b == edge.target:  # Edges arrive side by side.
                    end += max(-widths[b] / 3, min(widths[b] / 3, (start - end) / 3))
                path += f"V{y - _DROP}C{start:.0f} {y - 8} {end:.0f} {y - 14} {end:.0f} {y}"
            pen = f'"{_ENZYME}" stroke-dasharray="4 2"' if edge.is_shadow else f'"{_LINE}"'
            parts.append(
                f'<path d="{path}" fill="none" stroke={pen} marker-end="url(#zymase-tip)"/>'
            )
        for n, node in enumerate(nodes):
            parts.append(self._box(node, centres[n], tops[layers[n]], widths[n]))
        return "".join(parts), width, height

    def _numbered(self, node: Node) -> Node:
        if node.location is None:
            return node
        last = f"{node.lines[-1]} #{self._keys[node.location] + 1}"
        return node._replace(lines=[*node.lines[:-1], last])

    def _box(self, node: Node, centre: float, top: int, width: float) -> str:
        is_enzyme = node.lines[0].startswith("enzyme.")
        pen = f'"{_ENZYME}" stroke-width="3"' if is_enzyme else f'"{_LINE}"'
        parts = [
            f'<rect x="{-width / 2:.0f}" width="{width:.0f}" height="{_height(node)}" '
            f'rx="{3 if node.is_op else 12}" fill="{self._fill(node.location)}" stroke={pen}/>'
        ]
        for n, line in enumerate(node.lines):
            weight = "" if n else ' font-weight="bold"'
            parts.append(f'<text y="{(n + 1) * _LEADING}"{weight}>{_text(line)}</text>')
        place = f"translate({centre:.0f},{top})"
        return f'<g transform="{place}" text-anchor="middle">{"".join(parts)}</g>'


def _width(text: str) -> float:
    return len(text) * _CHARACTER + 12


def _height(node: Node) -> int:
    return len(node.lines) * _LEADING + 6


def _text(text: str) -> str:
    return escape(_NOT_XML.sub(" ", text), quote=False)


def _tag(left: float, top: float, text: str, fill: str) -> str:
    return (
        f'<rect x="{left}" y="{top}" width="{_width(text):.0f}" height="{_LEADING + 4}" '
        f'fill="{fill}"/><text x="{left + 6}" y="{top + _LEADING - 1}">{_text(text)}</text>'
    )
