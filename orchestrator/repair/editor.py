"""Replace one definition in a file's text with the version in a model's reply."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from orchestrator.editing.indentation import get_indent, set_indent
from orchestrator.retrieval.definitions import Definition, list_definitions
from orchestrator.workspace.text import split_lines

_LANGUAGES = {"python": ".py", "javascript": ".js .jsx .mjs .cjs", "typescript": ".ts .tsx .mts .cts", "rust": ".rs"}
_STUB_BODY = re.compile(
    r"(?i)\s*(?:pass|\.\.\.|return(?: None)?|raise NotImplemented.*"
    r"|(?:throw|panic).*(?:implement|todo).*|(?:todo|unimplemented)!.*)?[\s;}]*"
)


class Parts(NamedTuple):
    """A definition's source, without the indentation of its class. A constant has only a body."""

    signature: str
    docstring: str
    body: str


def get_language(path: str) -> str:
    suffix = PurePath(path).suffix
    return next((name for name, suffixes in _LANGUAGES.items() if suffix in suffixes.split()), suffix[1:])


class DefinitionEditor:
    def __init__(self, definition: Definition, file_text: str) -> None:
        self.definition, self.file_text, self._lines = definition, file_text, split_lines(file_text)
        self.language = get_language(definition.path)
        source = definition.source.replace("\r\n", "\n")
        self._indent = get_indent(source)
        self.parts = self._split_source(set_indent(source, ""))
        self.body_indent = get_indent(self.parts.docstring + self.parts.body) or "    "
        self.comment = self._read_leading_comment()
        self.fence = f"```{self.language}\n"

    @property
    def is_stub(self) -> bool:
        return bool(_STUB_BODY.fullmatch(re.sub(r"(?m)^\s*(?:#|//).*$", "", self.parts.body)))

    @property
    def is_method(self) -> bool:
        return bool(self._indent)

    @property
    def documentation(self) -> str:
        return self.comment + self.parts.docstring

    @property
    def body_start_line(self) -> int:
        return self.definition.start_line + (self.parts.signature + self.parts.docstring).count("\n")

    def extract_parts(self, reply: str, prefill: str = "") -> Parts | None:
        """Find the definition in `reply`, which holds it whole or continues `prefill`. A docstring is kept."""
        for code in self._iterate_code(reply, prefill):
            code = set_indent(code, "") + "\n"
            if self.is_method and self.language not in ("python", "rust"):  # A method parses only inside a class.
                code = f"class C {{\n{code}}}\n"
            for each in list_definitions(self.definition.path, code):
                if each.name == self.definition.name and (parts := self._split_source(each.source)).body.strip():
                    body = self._add_imports(code, parts.body) if parts.signature else parts.body
                    return Parts(parts.signature, self.parts.docstring or parts.docstring, body)
        return None

    def build_file(self, parts: Parts) -> str:
        newline = "\r\n" if "\r\n" in (self.definition.source or self.file_text) else "\n"
        source = set_indent("".join(parts).rstrip(), self._indent)
        is_last_line = bool(self.definition.source) and not self.definition.source.endswith("\n")
        source = (source if is_last_line else source + "\n").replace("\n", newline)
        return "".join(
            [*self._lines[: self.definition.start_line - 1], source, *self._lines[self.definition.end_line :]]
        )

    def _iterate_code(self, reply: str, prefill: str) -> Iterator[str]:
        yield from re.findall(r"(?s)```[\w+#]*\n(.*?)(?:\n```|\Z)", reply)
        continuation = reply.partition("```")[0]
        if prefill.endswith((" ", "\t", "\n")):  # Servers differ in how much of the indentation they repeat.
            continuation = continuation.lstrip(" \t")
            has_own_line = continuation.startswith("\n")
            yield reply
            yield prefill.rstrip(" \t") + (continuation[1:] if has_own_line else self.body_indent + continuation)
        else:
            yield from (prefill + continuation, reply)

    def _split_source(self, source: str) -> Parts:
        lines = split_lines(source if source.endswith("\n") else source + "\n")
        if self.definition.kind != "function":
            return Parts("", "", "".join(lines))
        signature_end = body_start = next((n for n, line in enumerate(lines, 1) if line.rstrip().endswith("{")), 0)
        if self.language == "python":
            signature_end = body_start = 0
            with suppress(SyntaxError, ValueError, IndexError):
                if isinstance(node := ast.parse(source).body[0], ast.FunctionDef | ast.AsyncFunctionDef):
                    first = node.body[0]
                    start_line = min([first.lineno, *(each.lineno for each in getattr(first, "decorator_list", ()))])
                    has_own_line = not lines[first.lineno - 1][: first.col_offset].strip()
                    signature_end = body_start = start_line - 1 if has_own_line else 0
                    if has_own_line and ast.get_docstring(node) is not None:
                        body_start = first.end_lineno or 0
        return Parts(*map("".join, (lines[:signature_end], lines[signature_end:body_start], lines[body_start:])))

    def _add_imports(self, code: str, body: str) -> str:
        """Indent `body` like the original, and move the reply's imports that the file lacks into it."""
        if self.language != "python":
            return body
        present = {line.rstrip() for line in self._lines}
        imports = [line for line in re.findall(r"(?m)^(?:import|from) .*\n", code) if line.rstrip() not in present]
        used = [line for line in imports if re.search(rf"\b{re.escape(line.split()[-1])}\b", body)]
        return set_indent("".join(used) + set_indent(body, ""), self.body_indent)

    def _read_leading_comment(self) -> str:
        before = "".join(self._lines[max(self.definition.start_line - 61, 0) : self.definition.start_line - 1])
        match = re.search(r"(?:/\*(?:(?!/\*)[\s\S])*?\*/\s*|(?:^[ \t]*//.*\n)+)\Z", before, re.MULTILINE)
        return match[0].strip().replace("\r\n", "\n") + "\n" if match and self.language != "python" else ""
