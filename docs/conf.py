"""Sphinx's settings. The README is the front page, and its list of pages is the site's menu."""

import re
from typing import Any

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

project = html_title = "csilink"
root_doc, include_patterns = "README", ["README.md", "CHANGELOG.md", "docs/*.md"]
extensions, myst_enable_extensions, myst_heading_anchors = ["myst_parser"], ["dollarmath"], 4
html_theme, html_show_copyright, html_copy_source = "furo", False, False
html_math_renderer = "mathml"


def _add_menu(app: Any, page: str, source: list[str]) -> None:
    if page == root_doc:
        for caption, row in re.findall(r"^\| \*\*(.+?)\*\* \|(.+)", source[0], re.M):
            pages = "\n".join(re.findall(r"\]\((.+?)\.md\)", row))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def _add_equation(writer: Any, node: nodes.Element) -> None:
    """Browsers draw MathML themselves, so the site loads nothing from another host."""
    block = isinstance(node, nodes.math_block)
    equation = tex2mathml(node.astext(), as_block=block)
    writer.body.append(f"<p>{equation}</p>" if block else equation)
    raise nodes.SkipNode


def setup(app: Any) -> None:
    app.connect("source-read", _add_menu)
    app.add_html_math_renderer("mathml", (_add_equation, None), (_add_equation, None))
