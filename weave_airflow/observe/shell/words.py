"""Expands a shell's words."""

from __future__ import annotations

import codecs
import glob
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from weave_airflow.observe.values import UNKNOWN

_VARIABLE = re.compile(r"\$\{?(?P<name>\w+|[@*])(?:(?P<colon>:?)(?P<how>[-=?])(?P<default>[^$`\\]*))?\}?", re.DOTALL)
_IN_DOCUMENT = re.compile(
    r"\\([$`\\\n])|(\$\{[^}]*\}|\$[A-Za-z_]\w*|\$[\d$?!#@*-])|\$\(((?:[^()]|\([^()]*\))*)\)|`([^`]*)`"
)
_EXPANDED = ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion", "process_substitution")
# The shell sets these itself.
_ITS_OWN = re.compile(r"RANDOM|SECONDS|E?UID|PPID|HOSTNAME|LINENO|OLDPWD|BASH\w*|EPOCH\w+")


@dataclass
class Scope:
    cwd: str
    variables: dict[str, str]
    exported: set[str]
    # $0, $1 and so on.
    arguments: tuple[str, ...] = ()
    exports_all: bool = False
    functions: dict[str, Node] = field(default_factory=dict)

    @property
    def env(self) -> dict[str, str]:
        return {name: value for name, value in self.variables.items() if name in self.exported}

    def copy(self) -> Scope:
        return replace(
            self, variables=dict(self.variables), exported=set(self.exported), functions=dict(self.functions)
        )

    def value(self, name: str) -> str | None:
        if name.isdecimal():
            return self.arguments[int(name)] if int(name) < len(self.arguments) else None
        if name in ("@", "*"):
            return " ".join(self.arguments[1:])
        return self.cwd if name == "PWD" else self.variables.get(name, UNKNOWN if _ITS_OWN.fullmatch(name) else None)


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


class Words:
    """`output` runs a script's text, and gives what it prints if that is known."""

    def __init__(self, scope: Scope, output: Callable[[str], str | None]) -> None:
        self._scope, self._output = scope, output

    def one(self, node: Node | None) -> str:
        """As in an assignment, where nothing is split."""
        return "".join(text for text, _ in self._parts(node)) if node else ""

    def several(self, node: Node) -> list[str]:
        if text_of(node) in ('"$@"', '"${@}"'):
            return list(self._scope.arguments[1:])
        words: list[str | None] = [None]
        is_pattern = False
        for text, kind in self._parts(node):
            first, *rest = re.split(r"[ \t\n]+", text) if kind == "split" else [text]
            is_pattern |= kind != "quoted" and glob.has_magic(text)
            if first or kind == "quoted":
                words[-1] = (words[-1] or "") + first
            words += [word or None for word in rest]
        found = [word for word in words if word is not None]
        if is_pattern:
            return [name for word in found for name in sorted(glob.glob(word, root_dir=self._scope.cwd)) or [word]]  # noqa: PTH207
        return found

    def document(self, text: str) -> str:
        def expanded(found: re.Match[str]) -> str:
            if found[1]:
                return found[1].strip("\n")
            return self._variable(found[2]) if found[2] else self._printed(found[3] or found[4] or "")

        return _IN_DOCUMENT.sub(expanded, text)

    def _parts(self, node: Node) -> Iterator[tuple[str, str]]:
        """Each is "quoted", "bare", or to be "split"."""
        text = text_of(node)
        if node.type in ("concatenation", "command_name"):
            is_braced = re.search(
                r"(?<!\$)\{[^{}]*(,|\.\.)", "".join(text_of(c) for c in node.children if c.type == "word")
            )
            for child in node.children:
                yield from self._parts(child)
            if is_braced:
                yield UNKNOWN, "quoted"
        elif node.type == "raw_string":
            yield text[1:-1], "quoted"
        elif node.type == "ansi_c_string":
            yield codecs.decode(text[2:-1].encode("latin-1", "backslashreplace"), "unicode_escape"), "quoted"
        elif node.type == "string":
            yield self._string(node), "quoted"
        elif node.type in _EXPANDED:
            yield self._expansion(node), "split"
        elif node.type in ("word", "number", "$", "==", "=~"):
            if re.match(r"~(/|$)", text):
                text = self._scope.variables.get("HOME", UNKNOWN) + text[1:]
            yield (
                re.sub(r"\\(.)", lambda found: found[1].strip("\n"), text, flags=re.DOTALL),
                "quoted" if "\\" in text else "bare",
            )
        else:
            yield UNKNOWN, "quoted"

    def _string(self, node: Node) -> str:
        source, text, start = node.text or b"", "", 1

        def literal(end: int) -> str:
            return re.sub(r'\\([$`"\\\n])', lambda found: found[1].strip("\n"), source[start:end].decode())

        for child in node.named_children:
            if child.type in _EXPANDED:
                # The parser may give an expansion the blanks before it.
                blanks = len(child.text or b"") - len((child.text or b"").lstrip())
                text += literal(child.start_byte - node.start_byte + blanks) + self._expansion(child)
                start = child.end_byte - node.start_byte
        return text + literal(-1)

    def _expansion(self, node: Node) -> str:
        text = text_of(node).lstrip()
        if node.type == "command_substitution":
            return self._printed(text[2:-1] if text.startswith("$") else text[1:-1])
        if node.type == "process_substitution":
            self._output(text[2:-1])
        return self._variable(text)

    def _printed(self, script: str) -> str:
        output = None if script.startswith("(") else self._output(re.sub(r"^\s*<", "cat <", script))
        return UNKNOWN if output is None else output.rstrip("\n")

    def _variable(self, text: str) -> str:
        if not (found := _VARIABLE.fullmatch(text)):
            return UNKNOWN
        value = self._scope.value(found["name"])
        if found["how"] in ("-", "=") and (value is None or (found["colon"] and not value)):
            value = found["default"].removesuffix("}").strip("\"'")
            if found["how"] == "=":
                self._scope.variables[found["name"]] = value
        return value or ""
