"""Parses data that is not JSON: Python's repr, XML, and the plain part of YAML, which `Name: value` lines also are."""

import ast
import json
import re
import warnings
from collections import Counter
from typing import Any
from xml.etree import ElementTree

from tripup.grading.checks.grounding.words import regex

_REPR = regex(r"[\[({]|[A-Za-z_][\w.]*\(\w+=")
_KEYWORD = regex(r"""(\w+)=('[^'\n]*'|"[^"\n]*"|[^\s'"]*[^\s'",])""")
_ENTRY = regex(r"""(?:(["'])(.{1,60}?)\1|([\w/@#.()'-]{1,60}(?: [\w/@#.()'-]{1,30}){0,3})):(?: +(.*))?""")
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None, "~": None}

Line = tuple[int, str]  # its indent and its text


def as_data(text: str) -> Any:
    """Returns the data in the text, or the text itself unless the whole of it is in one of these layouts."""
    try:
        if text.startswith("<"):
            return _xml(text)
        if _REPR.match(text):
            return _python(text)
        if re.match(r"\w+=", text):
            return _keywords(text)
        return _yaml(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def _scalar(text: str) -> Any:
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    if len(text) > 1 and text[0] == text[-1] in "'\"":
        return text[1:-1].replace("''", "'")
    if re.fullmatch(r"-?(?:0|[1-9]\d{0,17})(?:\.\d+)?", text):
        return json.loads(text)
    if text.startswith(("[", "{")):
        return as_data(text)
    return text


def _python(text: str) -> Any:
    def value(node: ast.expr) -> Any:
        match node:
            case ast.Call(keywords=[_, *_] as fields):
                return {field.arg: value(field.value) for field in fields}
            case ast.Dict():
                return {str(value(key)): value(item) for key, item in zip(node.keys, node.values, strict=True) if key}
            case ast.List() | ast.Tuple() | ast.Set():
                return [value(item) for item in node.elts]
            case ast.Call(args=[only]):  # Decimal('4.50')
                return _scalar(str(value(only)))
            case ast.Call(args=[ast.Constant(int(year)), ast.Constant(int(month)), ast.Constant(int(day)), *clock]):
                time = ":".join(f"{value(part):0>2}" for part in clock[:2])
                return f"{year}-{month:02}-{day:02} {time}".strip()
            case ast.Name(id=name) if name in _CONSTANTS:
                return _CONSTANTS[name]
        return ast.literal_eval(node)

    with warnings.catch_warnings(action="ignore"):
        return value(ast.parse(re.sub(r"<\w+\.\w+: ([^<>]{1,80})>", r"\1", text), mode="eval").body)


def _keywords(text: str) -> Any:
    """Parses `name=value` pairs, as in a printed Pydantic model or a line of a log."""
    try:
        return _python(f"fields({re.sub(r'(?<!,) (?=[a-z_]+=)', ', ', text)})")
    except (ValueError, SyntaxError):
        if len(text) > 2000 or _KEYWORD.sub("", text).strip(", "):
            raise
        return {key: _scalar(value) for key, value in _KEYWORD.findall(text)}


def _xml(text: str) -> Any:
    def value(element: ElementTree.Element) -> Any:
        fields = {key: _scalar(given) for key, given in element.attrib.items()}
        names = [child.tag.rpartition("}")[2] for child in element]
        if not names:
            content = _scalar(element.text.strip()) if element.text else None
            if not fields:
                return content
            if content is not None:
                fields["text"] = content
            return fields
        counts = Counter(names)
        if len(counts) == 1 and not fields and (len(names) > 1 or names[0] in ("item", element.tag[:-1])):
            return list(map(value, element))
        for name, child in zip(names, element, strict=True):
            if counts[name] > 1:
                fields.setdefault(name, []).append(value(child))
            else:
                fields[name] = value(child)
        return fields

    if re.search(r"<!(?:doctype|entity)|<(?:html|head|body|h1|p|div)\b", text, re.I):  # a page; and no entity expands
        return text
    root = ElementTree.fromstring(text)
    if re.search("error|fault", root.tag, re.I) or not len(root):  # the root's name is a part of the message
        return {root.tag: value(root)}
    return value(root)


def _yaml(text: str) -> Any:
    lines = [(len(line) - len(line.lstrip(" ")), line.strip()) for line in text.splitlines() if line.strip()]
    if not lines:
        return text
    _, first_line = lines[0]
    first = _ENTRY.fullmatch(first_line.removeprefix("- "))
    # One line with a colon in it is most often a sentence: "Error: no such order".
    if not first or (len(lines) == 1 and isinstance(_scalar(first[4] or ""), str) and not first_line[0].islower()):
        return text
    return _block(lines)


def _block(lines: list[Line]) -> Any:
    """Parses YAML lines as a list or a mapping. Raises ValueError if they are neither."""
    indent, first_line = lines[0]
    listed = first_line.startswith("- ")
    starts = [at for at, (depth, text) in enumerate(lines) if depth <= indent and text.startswith("- ") == listed]
    parts = [lines[start:end] for start, end in zip(starts, [*starts[1:], len(lines)], strict=True)]
    if listed:
        return [_item([(indent + 2, part[0][1][2:]), *part[1:]]) for part in parts]
    fields = {}
    for (_, head), *rest in parts:
        entry = _ENTRY.fullmatch(head)
        if not entry:
            raise ValueError(head)
        key = entry[2] or entry[3]
        if key in fields:
            raise ValueError(head)
        inline = entry[4] or ""
        if rest and not inline:
            fields[key] = _item(rest)
        else:
            fields[key] = _folded([(0, inline.lstrip("|>")), *rest])
    return fields


def _item(lines: list[Line]) -> Any:
    _, first_line = lines[0]
    if first_line.startswith("- ") or _ENTRY.fullmatch(first_line):
        return _block(lines)
    return _folded(lines)


def _folded(lines: list[Line]) -> Any:
    """Parses lines as one value that was folded over them."""
    return _scalar(" ".join(text for _, text in lines).strip())
