"""A drawing of a page as an SVG file of its own, in a link."""

import base64
import re
from collections.abc import Sequence

from markupsafe import Markup, escape

_COLOURS = "#1f63b5", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#b8ad1f", "#1b2330"
_STYLE = (
    "text{font:13px Helvetica,Arial,sans-serif;fill:#1b2330}.grid{stroke:#dfe3ea}"
    ".diagonal{stroke:#5b6677;stroke-dasharray:4 4}polyline{fill:none;stroke:currentColor;stroke-width:2}"
    "polygon,circle{fill:currentColor}polygon{opacity:.18}"
) + "".join(f".series-{number}{{color:{colour}}}" for number, colour in enumerate(_COLOURS, 1))
_LINE = 20
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def svg_file(drawing: Markup, width: int, height: int, legend: Sequence[str] = ()) -> str:
    """Return a data URL. The `drawing` is markup that a template has made."""
    keys = "".join(
        f'<g class="series-{number}"><polyline points="62,{y - 4} 82,{y - 4}"/>'
        f'<text x="88" y="{y}">{escape(name)}</text></g>'
        for number, name in enumerate(legend, 1)
        for y in [height + _LINE * number]
    )
    height += _LINE * len(legend) + 10
    text = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
        f'<style>{_STYLE}</style><rect width="100%" height="100%" fill="#fff"/>{drawing}{keys}</svg>'
    )
    return "data:image/svg+xml;base64," + base64.b64encode(_NOT_XML.sub("", text).encode()).decode()
