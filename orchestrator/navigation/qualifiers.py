"""Decide whether a qualified name, such as `os.Open` or `p->len`, can be taken for a use of a symbol."""

import posixpath
import re
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from tree_sitter import Node

from orchestrator.navigation.imports import get_text
from orchestrator.navigation.occurrences import iterate_ancestors
from orchestrator.navigation.references import Reference
from orchestrator.navigation.source_files import SourceFile, Symbol, get_language
from orchestrator.retrieval.tokenizer import is_compound

_BUILTIN_MEMBERS = frozenset(
    """is_integer bit_length format_map forEach indexOf findIndex flatMap toString valueOf startsWith endsWith
    is_empty to_string push_back""".split()
)
_SEPARATORS = (".", "?.", "&.", "->", "?->", "::", "\\")
_OPERATOR_PARENTS = re.compile(r"binary_expression|lambda|function_(?:\w+_)?(?:item|type)|closure|return_type|switch")
"""In these nodes, `.` is concatenation and `->` precedes a body or a return type."""
_TYPE_BODIES = re.compile(r"class|struct|impl_item|trait|interface|enum|record|^module$")
_PACKAGE_DECLARATION = re.compile(r"(?m)^(?:<\?php)?\s*(?:package|namespace)\s+([\w.:\\]+)")


class QualifierCheck:
    """Knows the receivers, packages and modules through which one symbol is reached."""

    def __init__(self, root: Path, symbol: Symbol, definition: Reference | None) -> None:
        self._root, self._symbol, self._path = root, symbol, PurePosixPath(symbol.definition.path)
        self._language = get_language(symbol.definition.path)
        self._packages = _PACKAGE_DECLARATION.findall(definition.file.text) if definition else []
        ancestors = list(iterate_ancestors(definition.node)) if definition else []
        self._scope_names = [symbol.owner, *(get_text(each.child_by_field_name("name")) for each in ancestors)]
        # A Go method, a Rust method and an out-of-line C++ method are outside their type's definition.
        self._type_name = next(filter(None, map(_get_receiver_type, ancestors)), symbol.owner)
        is_in_namespace = self._language in ("rust", "cpp") and not any(
            _TYPE_BODIES.search(each.type) or _get_receiver_type(each) for each in ancestors[1:]
        )
        self._is_member = bool(self._type_name) and not is_in_namespace
        self._get_manifest, self._get_go_imports = cache(self._read_manifest), cache(_list_go_imports)

    def find_unknown_access(self, reference: Reference) -> str | None:
        """Return the qualified name at `reference`, if it may refer to something other than the symbol."""
        if not (access := _split_access(reference)):
            return None
        is_known = self._is_known_receiver if self._is_member else self._is_own_module
        return None if is_known(reference, *access) else "".join(access) + get_text(reference.node)

    def _is_known_receiver(self, reference: Reference, qualifier: str, separator: str) -> bool:
        owner = rf"(?:new )?(?:\w*(?:\.|::|\\))*{re.escape(self._type_name)}(?:(?:::)?<.*>)?(?:\(.*\))?"
        if re.fullmatch(rf"self|Self|\$?this|cls|super(?:\(\))?|{owner}", qualifier):
            return True
        if (self._language, qualifier) in (("php", "static"), ("php", "parent"), ("c_sharp", "base")):
            return True
        if self._language == "go":
            if any(
                qualifier == (alias or posixpath.basename(path)) for alias, path in self._get_go_imports(reference.file)
            ):
                return False
            receivers = (get_text(each.child_by_field_name("receiver")) for each in iterate_ancestors(reference.node))
            if any(re.findall(r"\w+", each)[:2] == [qualifier, self._type_name] for each in receivers):
                return True
        if self._language == "rust" and separator == "::":  # Without inheritance, it names another type or module.
            return False
        name = self._symbol.definition.name
        return is_compound(name) and name not in _BUILTIN_MEMBERS

    def _is_own_module(self, reference: Reference, qualifier: str, separator: str) -> bool:
        if self._language == "go":
            return any(
                qualifier in ([alias] if alias else self._packages) and self._is_own_go_package(path)
                for alias, path in self._get_go_imports(reference.file)
            )
        if separator not in (("::", "\\") if self._language in ("rust", "cpp", "php", "ruby") else (".", "::")):
            return self._language == "ruby" and qualifier == "self"
        parts, names = re.findall(r"\w+", qualifier), [*self._packages, *self._scope_names]
        if self._language == "rust":
            crate = self._get_manifest("Cargo.toml", r'name\s*=\s*"(.+?)"')[1].replace("-", "_")
            if parts and parts[0] in ("crate", "self", "super", crate):
                return True
            names += [self._path.parent.name if self._path.stem == "mod" else self._path.stem, *self._path.parent.parts]
        return set(parts) <= {"global", *re.findall(r"\w+", " ".join(names))}

    def _is_own_go_package(self, import_path: str) -> bool:
        directory, module = self._get_manifest("go.mod", r'module\s+"?([^\s"]+)')
        if module:
            return PurePosixPath(import_path) == module / self._path.parent.relative_to(directory)
        return import_path.endswith(f"/{self._path.parent}")

    def _read_manifest(self, filename: str, pattern: str) -> tuple[PurePosixPath, str]:
        """Return the directory of the nearest `filename` above the definition, and the name that `pattern` captures."""
        for directory in self._path.parents:
            with suppress(OSError):
                text = (self._root / directory / filename).read_text(encoding="utf-8", errors="replace")
                if match := re.search(rf"(?m)^{pattern}", text):
                    return directory, match[1]
        return PurePosixPath(), ""


def _split_access(reference: Reference) -> tuple[str, str] | None:
    """Return the qualifier and the separator that precede `reference`, or None if it is unqualified."""
    node = reference.node
    while node.parent and (not node.prev_sibling or node.parent.type == "use_list"):  # As in `a::b<T>` and `a::{b}`.
        node = node.parent
    separator = node.prev_sibling
    while separator and separator.is_extra:
        separator = separator.prev_sibling
    if not separator or not (parent := node.parent) or _OPERATOR_PARENTS.search(parent.type):
        return None
    if (text := get_text(separator)) not in _SEPARATORS:
        return None
    first_node = parent.child_by_field_name("object") or parent  # Omits the `def` in Ruby's `def self.name`.
    qualifier = reference.file.data[first_node.start_byte : separator.start_byte].decode(errors="replace").strip()
    if parent.type == "token_tree":  # The arguments of a Rust macro are a flat list of tokens.
        return None if text == "->" else (re.split(r"[^\w:.]", qualifier)[-1], text)
    return qualifier, text


def _get_receiver_type(node: Node) -> str:
    """Return the name of the type whose method `node` defines outside the type's definition, or ""."""
    field = {"method_declaration": "receiver", "impl_item": "type", "qualified_identifier": "scope"}.get(node.type)
    text = get_text(node.child_by_field_name(field)) if field else ""
    return "".join(re.findall(r"\w+", re.split(r"[<\[]", text)[0])[-1:])


def _list_go_imports(file: SourceFile) -> list[tuple[str, str]]:
    """Return the alias, which may be "", and the path of each import."""
    texts = (get_text(each) for each in file.tree.children if each.type == "import_declaration")
    return [pair for text in texts for pair in re.findall(r'(\w*)[ \t]*"(.+?)"', text.removeprefix("import"))]
