"""Templates. Text is escaped for the format that it goes into."""

import base64
import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from viv.reporting import numbers

_TEMPLATES = Environment(
    loader=PackageLoader("viv.reporting"),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    ">": "$>$",
    "<": "$<$",
}
_TEMPLATES.filters |= {
    "number": numbers.number,
    "span": numbers.span,
    "p_value": numbers.p_value,
    "png": lambda content: "data:image/png;base64," + base64.b64encode(content).decode(),
    "tex": lambda text: re.sub(
        r"[\\~^<>&%$#_{}]", lambda found: _TEX.get(found[0], "\\" + found[0]), text
    ),
    "md": lambda text: re.sub(r"([\\|*`<])", r"\\\1", text),
}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)
