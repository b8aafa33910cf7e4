"""Generate api.md from the package's docstrings: python docs/generate_api.py"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import erg_graphdb as erg

OUTPUT_PATH = Path(__file__).with_name("api.md")
HEADER = """# API reference

These are the names of `import erg_graphdb as erg`; [the Python manual](python.md) is a tour.
`python docs/generate_api.py` generates this page from the docstrings.
"""


def render_reference() -> str:
    names = sorted(erg.__all__, key=str.lower)
    index = " · ".join(f"[`{name}`](#erg{name.lower()})" for name in names)
    sections = []
    for name in names:
        value = getattr(erg, name)
        tree = ast.parse(inspect.getsource(value))
        sections += render_definition(
            f"erg.{name}", tree if inspect.ismodule(value) else tree.body[0], 2
        )
    return "\n\n".join([HEADER.strip(), index, *filter(None, sections)]) + "\n"


def render_definition(name: str, node: ast.AST, depth: int) -> Iterator[str]:
    """Render a module, class or function, and its public members that have a docstring."""
    yield f"{'#' * depth} `{name}`"
    if isinstance(node, ast.FunctionDef):
        yield render_signature(node.name, node)
        yield render_docstring(ast.get_docstring(node) or "")
        return
    functions = {item.name: item for item in node.body if isinstance(item, ast.FunctionDef)}
    if "__init__" in functions and name not in ("erg.Database", "erg.StoredGraph"):
        yield render_signature(node.name, functions["__init__"])
    yield render_docstring(ast.get_docstring(node) or "")

    attributes = {}
    for item, following in pairwise([*node.body, None]):
        if isinstance(item, ast.AnnAssign) and isinstance(node, ast.ClassDef):
            text = (
                inspect.cleandoc(following.value.value) if isinstance(following, ast.Expr) else ""
            )
            attributes[item.target.id] = (item.annotation, text)
    for member, function in list(functions.items()):
        if any(
            ast.unparse(decorator).endswith("property") for decorator in function.decorator_list
        ):
            attributes[member] = (function.returns, ast.get_docstring(functions.pop(member)) or "")
    rows = [
        f"| `{member}` | `{ast.unparse(annotation)}` | {' '.join(text.split())} |"
        for member, (annotation, text) in attributes.items()
        if not member.startswith("_") and (text or "Attributes:" not in ast.get_docstring(node))
    ]
    if rows:
        rows = [re.sub(r"`[^`]*`", lambda code: code[0].replace("|", r"\|"), row) for row in rows]
        yield "\n".join(["| Attribute | Type | Meaning |", "|---|---|---|", *rows])
    for member, function in functions.items():
        if not member.startswith("_") and ast.get_docstring(function):
            yield from render_definition(
                f"{name.removeprefix('erg.')}.{member}", function, depth + 1
            )


def render_signature(name: str, function: ast.FunctionDef) -> str:
    arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(function.args))
    returns = "" if name != function.name else f" -> {ast.unparse(function.returns)}"
    text = textwrap.fill(
        f"{name}({arguments}){returns}", 100, subsequent_indent="    ", break_on_hyphens=False
    )
    return f"```text\n{text}\n```"


def render_docstring(docstring: str) -> str:
    """Convert Google-style sections to lists, and doctests to code blocks."""
    paragraphs = []
    for paragraph in docstring.split("\n\n"):
        title, _, body = paragraph.partition(":\n")
        if paragraph.startswith(">>>"):
            paragraph = f"```pycon\n{paragraph}\n```"
        elif title == "Returns":
            paragraph = f"**Returns:** {' '.join(body.split())}"
        elif title in ("Args", "Attributes", "Raises"):
            items = (
                " ".join(item.split()) for item in re.split(r"\n(?=\S)", textwrap.dedent(body))
            )
            lines = [re.sub(r"^([^:]+):", r"- `\1`:", item) for item in items]
            paragraph = "\n".join([f"**{title}:**\n", *lines])
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_reference(), "utf-8")
