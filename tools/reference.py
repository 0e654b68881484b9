"""Writes docs/python.md from the signatures, docstrings and fields of all that is public: python tools/reference.py"""

import ast
import dataclasses
import functools
import inspect
import re
import textwrap
from pathlib import Path

import msgspec

import scrimmage
from scrimmage.core import typed
from scrimmage.trainer.flags import Flags

PAGE = Path(__file__).parents[1] / "docs/python.md"
WIDTH = 120
OPENING = """\
# Python reference

`python tools/reference.py` writes this page from the source. [The API](api.md) pairs each function with its command,
and says what stays the same between releases.

- `PathLike` is a path, as text or as an object. A `Run` can stand for its path.
- `Player` is an `Agent`, a `Run`, or any [name of an agent](usage.md#agents). `Recipe` is a built-in name or a file.
- `settings` is a dict of [settings](usage.md#settings-and-flags). Further keywords (`**`) are settings too, or
  [flags](#flags) where the command has them.
- [Extending](extending.md) explains `scrimmage.parts`.
"""


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("scrimmage.")


@functools.cache
def source(thing):
    """Its lines and its syntax tree. Annotations are shown as written, so that no private module is named."""
    text = textwrap.dedent(inspect.getsource(thing))
    return text.splitlines(), ast.parse(text).body[0]


def code(node):
    return re.sub(r"'([^'\"]*)'", r'"\1"', ast.unparse(node))


def annotation(node):
    return code(ast.parse(node.value, mode="eval") if isinstance(getattr(node, "value", None), str) else node)


def wrapped(text):
    return [textwrap.fill(" ".join(part.split()), WIDTH, break_on_hyphens=False) for part in text.split("\n\n") if part]


def signature(name, function, is_bound=False):
    function = inspect.unwrap(getattr(function, "py_func", function))  # a kernel keeps its Python function
    tree = source(function)[1]
    nodes = {node.arg: node for node in ast.walk(tree.args) if isinstance(node, ast.arg)}
    found = []
    for own in list(inspect.signature(function).parameters.values())[is_bound:]:
        kind = nodes[own.name].annotation
        default = own.default if own.default is own.empty else Text(shown(own.default))
        found.append(own.replace(annotation=Text(annotation(kind)) if kind else own.empty, default=default))
    result = f" -> {annotation(tree.returns)}" if tree.returns and tree.name != "__init__" else ""
    inside = str(inspect.Signature(found))[1:-1]
    if len(line := f"{name}({inside}){result}") <= WIDTH:
        return line
    # Only the commas between parameters may end a line.
    words = re.sub(r"(?<!,) |(?<=,) (?![*/]|\w+[:=])", "\0", inside)
    lines = textwrap.fill(words, WIDTH, initial_indent="    ", subsequent_indent="    ", break_long_words=False)
    return f"{name}(\n{lines}\n){result}".replace("\0", " ")


class Text(str):
    __repr__ = str.__str__


def shown(value):
    """A default, without a module's path or an address."""
    if isinstance(value, str):
        return f'"{value}"'
    return getattr(value, "__name__", None) or ("..." if "<" in repr(value) else repr(value))


def block(text):
    return f"```py\n{text}\n```"  # not `python`, which the tests would run


def table(heading, rows):
    cells = ([cell.replace("|", r"\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *cells])


def fields(kind):
    """Each annotated attribute, with the comment beside it or above it."""
    for base in filter(is_ours, reversed(kind.__mro__)):
        lines, tree = source(base)
        for node in tree.body:
            if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
                above = []
                while (line := lines[node.lineno - 2 - len(above)].strip()).startswith("#"):
                    above.insert(0, line)
                notes = [own.partition("# ")[2] for own in [*above, lines[node.end_lineno - 1][node.end_col_offset :]]]
                note = " ".join(own for own in notes if own and not own.startswith(("type:", "noqa")))
                yield f"`{node.target.id}`", f"`{annotation(node.annotation)}`", note


def is_offered(kind, member):
    """Of the classes in `parts`, only the members that the guide to them names are public."""
    guide = PAGE.with_name("extending.md").read_text("utf-8")
    return kind not in vars(scrimmage.parts).values() or bool(re.search(rf"(?:[`.]|def ){member}[`(]", guide))


def members(kind):
    """Its public methods and properties, with those that it inherits from classes of ours."""
    found = {}
    for base in filter(is_ours, reversed(kind.__mro__)):
        for node in source(base)[1].body:
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_") and is_offered(kind, node.name):
                found[node.name] = vars(base)[node.name]
    return found


def described(kind):
    return [(f"`{name}`", " ".join(field.description.split())) for name, field in typed.fields(kind).items()]


def inner_results(kind):
    """The classes that a result's fields hold."""
    for own in getattr(kind, "fields", ()):
        yield from inner_results(own.type)
    for own in [*getattr(kind, "types", ()), getattr(kind, "item_type", None), getattr(kind, "value_type", None)]:
        yield from inner_results(own) if own else ()
    yield from [kind.cls] if isinstance(kind, msgspec.inspect.StructType) else ()


def describe_class(name, kind, public):
    yield from wrapped(ast.get_docstring(source(kind)[1]) or "")
    if bases := [f"`{base.__name__}`" for base in kind.__bases__ if base in public or issubclass(kind, Exception)]:
        yield f"A subclass of {' and '.join(bases)}."
    if issubclass(kind, typed.Typed):
        yield from wrapped(f"Its settings are {', '.join(f'`{own}`' for own in typed.fields(kind))}.")
        return
    is_record = dataclasses.is_dataclass(kind) or issubclass(kind, tuple | msgspec.Struct)
    if name.startswith("parts.") and not is_record and is_ours(kind.__init__):
        yield block(signature(name, kind.__init__, is_bound=True))
        yield from wrapped(inspect.cleandoc(kind.__init__.__doc__ or ""))
    if rows := list(fields(kind)):
        yield table(["Field", "Type", "Note"], rows)
    if issubclass(kind, msgspec.Struct):
        for inner in dict.fromkeys(inner_results(msgspec.inspect.type_info(kind))):
            if inner not in public:
                yield from [f"Each `{inner.__name__}` has:", table(["Field", "Type", "Note"], fields(inner))]
    inherited = {own for base in kind.__mro__[1:] if base in public for own in members(base).values()}
    plain = []  # members without a docstring share a block
    for own, member in members(kind).items():
        if member in inherited:
            continue
        if function := getattr(member, "fget", None) or getattr(member, "func", None):
            returns = source(function)[1].returns
            line = f"{kind.__name__}.{own}" + (f": {annotation(returns)}" if returns else "")
        else:
            function = getattr(member, "__func__", member)
            line = signature(f"{kind.__name__}.{own}", function, is_bound=not isinstance(member, staticmethod))
        if function.__doc__:
            yield from [block(line), *wrapped(inspect.cleandoc(function.__doc__))]
        else:
            plain.append(line)
    if plain:
        yield from ["It also has:", block("\n".join(plain))]


def describe(module, prefix, public):
    things = {prefix + name: getattr(module, name) for name in module.__all__}
    for name, thing in sorted(things.items(), key=lambda item: (isinstance(item[1], type), item[0])):
        if inspect.ismodule(thing):
            continue
        yield f"### {name}"
        if isinstance(thing, type) and is_ours(thing):
            yield from describe_class(name, thing, public)
        elif inspect.isfunction(function := inspect.unwrap(getattr(thing, "py_func", thing))):
            yield from [block(signature(name, function)), *wrapped(inspect.cleandoc(function.__doc__ or ""))]
        elif isinstance(thing, int | float | str | tuple):
            yield block(f"{name} = {shown(thing)}")
        else:  # an alias of a type
            yield from wrapped("`" + re.sub(r"\bscrimmage(\.\w+)*\.", "", repr(thing)) + "`")


def page():
    inner = {f"{name}.": own for name in scrimmage.__all__ if inspect.ismodule(own := getattr(scrimmage, name))}
    modules = {"": scrimmage} | inner
    public = [getattr(module, name) for module in modules.values() for name in module.__all__]
    parts = [OPENING.rstrip()]
    for prefix, module in modules.items():
        opening = re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", inspect.getdoc(module) or "") * bool(prefix)
        parts += [f"## {module.__name__}", *wrapped(opening), *describe(module, prefix, public)]
    parts += ["## Flags", "`train`, `resume` and `sweep` take these.", table(["Keyword", "Meaning"], described(Flags))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
