"""Decide with a language server which occurrences of a name refer to a symbol."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress

from orchestrator.lsp.client import LanguageClient
from orchestrator.lsp.connection import RequestError
from orchestrator.lsp.documents import scan_files
from orchestrator.lsp.messages import Location, Position
from orchestrator.navigation.imports import get_module_system
from orchestrator.navigation.overrides import list_override_family
from orchestrator.navigation.references import Reference, SymbolSearch, Usage
from orchestrator.navigation.source_files import SourceFile, Symbol
from orchestrator.protocol.errors import ToolError
from orchestrator.workspace.file_stamps import FileStamps
from orchestrator.workspace.threads import run_in_thread

MAX_OPEN_FILES = 200
MAX_DEFINITION_REQUESTS = 2000
_METHOD_NOT_FOUND = -32601


class RenameRefusedError(ToolError):
    """The server found that the rename would change the program's meaning."""


async def resolve_usage(
    client: LanguageClient, search: SymbolSearch, symbol: Symbol, by_syntax: Usage, new_name: str = ""
) -> Usage:
    """Correct `by_syntax` with the server's answers. Pass `new_name` if the result is for a rename.

    A server misses uses in untyped code and in files outside its project, so each occurrence that it does not list is
    checked too. If it does not know the symbol, the result is `by_syntax`.
    """
    system = get_module_system(symbol.definition.path)

    def prepare_query() -> tuple[FileStamps, list[Symbol]]:
        is_method = system == "python" and symbol.owner
        family = list_override_family(client.root, symbol, search.symbols) if is_method else [symbol]
        return scan_files(client.root, client.spec.extensions), family

    stamps, family = await run_in_thread(prepare_query)
    definitions = [reference for each in family if (reference := search.find_name_node(each))]
    candidates = [*by_syntax.certain, *by_syntax.uncertain]
    files = dict.fromkeys(each.file for each in (*definitions, *candidates)) | dict.fromkeys(search.files)
    texts = dict([(each.path, each.text) for each in files if each.path in stamps][:MAX_OPEN_FILES])
    client.documents.set_open_texts(texts)
    client.documents.report_file_changes(stamps)

    # Elsewhere, only a rename includes the interfaces that a method implements. TypeScript's stops at a re-export.
    locations = await _list_locations(client, definitions, "" if system else new_name)
    files_by_path = {each.path: each for each in search.files}
    listed = dict.fromkeys(filter(None, (_find_reference(files_by_path, each) for each in locations)))
    if not definitions or not listed.keys() >= set(definitions):
        return by_syntax
    if new_name and symbol.owner:
        _require_no_library_declaration(search.name, locations)

    # In Python, one call on a union type is listed for several methods.
    doubtful = [each for each in candidates if each not in listed or (new_name and system == "python" and symbol.owner)]
    asked = [each for each in doubtful if each.file.path in texts and each not in definitions][:MAX_DEFINITION_REQUESTS]
    answers = dict(zip(asked, await asyncio.gather(*(_find_targets(client, each) for each in asked)), strict=True))
    certain, uncertain = dict(listed), []
    known_by_syntax = set(by_syntax.certain)
    for reference in doubtful:
        verdicts = {_find_reference(files_by_path, each) in listed for each in answers.get(reference, ())}
        if verdicts == {True} or reference in known_by_syntax or (not verdicts and reference in listed):
            certain[reference] = None
        elif verdicts != {False} or _is_prototype(reference):
            certain.pop(reference, None)
            uncertain.append(reference)
    return Usage(sorted(certain, key=lambda each: (each.file.path, each.node.start_byte)), uncertain, family)


async def _list_locations(client: LanguageClient, definitions: Sequence[Reference], new_name: str) -> list[Location]:
    locations: list[Location] = []
    for location in map(_locate_reference, definitions):
        try:
            locations += await (
                client.find_renamed_locations(location, new_name) if new_name else client.find_references(location)
            )
        except RequestError as error:
            if not new_name or error.code == _METHOD_NOT_FOUND:
                raise
            raise RenameRefusedError(f"{client.spec.name} refuses the rename: {error}") from None
    return locations


async def _find_targets(client: LanguageClient, reference: Reference) -> list[Location]:
    with suppress(RequestError):
        return await client.find_definitions(_locate_reference(reference))
    return []


def _require_no_library_declaration(name: str, locations: Sequence[Location]) -> None:
    for path, _ in locations:
        if os.path.isabs(path) or "node_modules/" in path:
            raise RenameRefusedError(f"{name} is also declared in {path}, which is not part of the project.")


def _is_prototype(reference: Reference) -> bool:
    """clangd parses a C header as C++ if it has no compile command, and then takes this for another function."""
    node = reference.node.parent
    is_function = bool(node and node.type == "function_declarator")
    while node and node.type.endswith("_declarator"):
        node = node.parent
    return is_function and bool(node and node.type == "declaration")


def _locate_reference(reference: Reference) -> Location:
    return Location(reference.file.path, Position(*reference.file.get_position(reference.node.start_byte)))


def _find_reference(files: dict[str, SourceFile], location: Location) -> Reference | None:
    """Return None for a location in a comment, or in a file that was not searched."""
    if not (file := files.get(location.path)):
        return None
    offset = file.get_offset(location.position.line, location.position.character)
    node = file.tree.descendant_for_byte_range(offset, offset + 1)
    return Reference(file, node) if node and node.start_byte == offset and "comment" not in node.type else None
