"""python.md, from the names in `engine.__all__`.

Signatures come from the syntax tree, since `inspect` spells annotations differently in each Python
version, and does not see an attribute's docstring.
"""

import ast
import inspect
import re
from collections.abc import Iterator
from itertools import pairwise
from textwrap import dedent

import engine
from docs.reference.generator.markdown import described, document, fenced, link, one_line

_ABOUT = """The functions run sweeps and read their results. Bad input raises `engine.InputError`.
A method of your own is written against `Config` and `Run`.

A project may have its own `engine.py` or package `engine`. `from engine import evaluate` then finds
the project's name, unless it is one of these. `from engine import *` does not."""
_WIDTH = 100
_SECTIONS = ("Args:", "Attributes:", "Raises:")


def page() -> str:
    names = sorted(engine.__all__, key=lambda name: (name[0].isupper(), name))
    blocks = [_ABOUT, "Names: " + ", ".join(map(link, names)) + "."]
    for name in names:
        node = ast.parse(inspect.getsource(getattr(engine, name))).body[0]
        assert isinstance(node, ast.FunctionDef | ast.ClassDef)
        text = ast.get_docstring(node)
        blocks += [f"## {name}", _declaration(node, "engine."), _markdown(described(name, text))]
        if isinstance(node, ast.ClassDef):
            blocks += _members(node, text or "")
    return document("Python API", blocks)


def _members(owner: ast.ClassDef, text: str) -> Iterator[str]:
    """Those that the class's own docstring lists get no heading."""
    listed = {name for block in text.split("\n\n") for names, _ in _items(block) for name in names}
    for name, declaration, doc in _statements(owner.body):
        if name not in listed and not name.startswith(("_", "model_")):
            full = f"{owner.name}.{name}"
            yield from (f"### {full}", declaration, _markdown(described(full, doc)))


def _statements(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, str, str | None]]:
    """Each member's name, declaration and docstring. Attributes' names start with `prefix`."""
    for node, after in pairwise([*body, ast.Pass()]):
        if isinstance(node, ast.FunctionDef) and not prefix:
            if node.name == "__init__":
                yield from _statements(node.body, "self.")
            yield node.name, _declaration(node), ast.get_docstring(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
            doc = ast.get_docstring(ast.Module([after], []))
            for one in map(ast.unparse, target.elts if isinstance(target, ast.Tuple) else [target]):
                if one.startswith(prefix):
                    name = one.removeprefix(prefix)
                    yield name, _attribute(name, node, has_default=not prefix), doc


def _attribute(name: str, node: ast.Assign | ast.AnnAssign, has_default: bool) -> str:
    if not isinstance(node, ast.AnnAssign):
        return ""
    kind = re.sub(r"^ClassVar\[(.*)\]$", r"\1", _code(node.annotation))
    default = f" = {ast.unparse(node.value)}" if node.value and has_default else ""
    return fenced("python", f"{name}: {kind}{default}")


def _declaration(node: ast.FunctionDef | ast.ClassDef, prefix: str = "") -> str:
    if isinstance(node, ast.ClassDef):
        bases = ", ".join(map(ast.unparse, node.bases))
        return fenced("python", f"class {prefix}{node.name}({bases})".removesuffix("()"))
    returns = _code(node.returns) if node.returns else "Any"
    if any(ast.unparse(one).endswith("property") for one in node.decorator_list):
        return fenced("python", f"{node.name}: {returns}")
    parameters = list(_parameters(node.args))
    line = f"{prefix}{node.name}({', '.join(parameters)}) -> {returns}"
    if len(line) > _WIDTH:
        lines = "".join(f"    {one},\n" for one in parameters)
        line = f"{prefix}{node.name}(\n{lines}) -> {returns}"
    return fenced("python", line)


def _parameters(given: ast.arguments) -> Iterator[str]:
    def written(one: ast.arg, default: ast.expr | None = None) -> str:
        kind = f": {_code(one.annotation)}" if one.annotation else ""
        return one.arg + kind + (f" = {ast.unparse(default)}" if default else "")

    defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults]
    yield from (one for one in map(written, given.args, defaults) if one != "self")
    if given.vararg or given.kwonlyargs:
        yield "*" + (written(given.vararg) if given.vararg else "")
    yield from map(written, given.kwonlyargs, given.kw_defaults)
    if given.kwarg:
        yield f"**{written(given.kwarg)}"


def _code(annotation: ast.expr) -> str:
    is_quoted = isinstance(annotation, ast.Constant) and isinstance(annotation.value, str)
    return ast.literal_eval(annotation) if is_quoted else ast.unparse(annotation)


def _items(block: str) -> list[tuple[list[str], str]]:
    """The names and sentences under a heading such as `Args:`."""
    heading, _, rest = block.partition("\n")
    items = re.split(r"\n(?! )", dedent(rest)) if heading in _SECTIONS else []
    parts = (one_line(item).partition(": ") for item in items)
    return [(names.split(", "), sentence) for names, _, sentence in parts]


def _markdown(docstring: str) -> str:
    blocks = []
    for block in docstring.split("\n\n"):
        if items := _items(block):
            lead = "Raises " if block.startswith("Raises:") else ""
            lines = (f"- {lead}`{'`, `'.join(names)}`: {sentence}" for names, sentence in items)
            blocks.append("\n".join(lines))
        else:
            blocks.append(fenced("pycon", block) if block.startswith(">>>") else block)
    return "\n\n".join(blocks)
