"""Parse a command line into a list of simple commands and redirects.

tree-sitter's grammar is made for editors: it skips some characters that bash does not, and splits some words that
bash joins. The tree is therefore trusted only where the text between nodes is a valid bash separator.
"""

import re
from itertools import pairwise

import tree_sitter_bash
from msgspec import Struct
from tree_sitter import Language, Node, Parser

from orchestrator.permissions.shell.words import Word, parse_word

MAX_COMMAND_CHARS = 100_000

_SEQUENCE_NODES = frozenset({"program", "subshell", "compound_statement", "command_substitution"})
_SINGLE_LINE_NODES = frozenset(
    {"command", "redirected_statement", "file_redirect", "herestring_redirect", "negated_command"}
)
_STRUCTURAL_NODES = _SEQUENCE_NODES | _SINGLE_LINE_NODES | {"list", "pipeline"}
_SUPPORTED_NODES = _STRUCTURAL_NODES - {"command_substitution"} | {"comment"}
_NON_WORD_NODES = ("variable_assignment", "file_redirect", "herestring_redirect")
_COMMAND_SUBSTITUTION = re.compile(rb"(?<!\\)(?:\\\\)*(?:`|\$(?:\\\n)*\()")


class Command(Struct):
    assignments: list[Word]
    words: list[Word]
    is_leading_cd: bool
    """Whether this is one of the `cd` commands that start the line, and so applies to all later commands."""


class Redirect(Struct, frozen=True):
    target: Word
    is_write: bool


class Script(Struct):
    steps: list[Command | Redirect] = []
    is_fully_analyzed: bool = True
    """Whether `steps` describes every effect, and the value of every word is known."""
    is_complete: bool = True
    """Whether `steps` contains every command, even if some words are unknown."""


def parse_script(text: str) -> Script:
    if len(text) > MAX_COMMAND_CHARS or "\0" in text:
        return Script(is_fully_analyzed=False, is_complete=False)
    return _ScriptParser(text.encode()).read()


class _ScriptParser:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self._script = Script()
        self._commands: dict[int, Command] = {}
        leading_cds = re.match(rb"(?:\s*cd +[^\s;&|<>()#]+ *(?:&&|;|\n))*", source)
        in_background = re.search(rb"(?<![&>|])&(?![&>])", source)
        self._leading_cds_end = leading_cds.end() if leading_cds and not in_background else 0

    def read(self) -> Script:
        root = Parser(Language(tree_sitter_bash.language())).parse(self._source).root_node
        margins = self._source[: root.start_byte] + self._source[root.end_byte :]
        if root.has_error or margins.strip(b" \t\n"):
            self._script.is_complete = False
        pending = [root]
        while pending:
            pending += reversed(self._visit_node(pending.pop()))
        self._script.is_fully_analyzed &= self._script.is_complete
        return self._script

    def _visit_node(self, node: Node) -> list[Node]:
        """Record the steps of `node`, and return the child nodes that remain to be visited."""
        if node.is_named and node.type not in _SUPPORTED_NODES:
            self._script.is_fully_analyzed = False
        if not self._matches_bash_parse(node):
            self._script.is_complete = False
        if node.type == "command":
            return self._visit_command(node)
        if node.type == "file_redirect":
            return self._visit_redirect(node)
        if node.type == "herestring_redirect":
            return self._parse_words(node.named_children)[1]
        if node.type == "heredoc_redirect":
            is_quoted = any(
                each.type == "heredoc_start" and re.search("['\"\\\\]", self._get_text(each)) for each in node.children
            )
            return [each for each in node.children if not (is_quoted and each.type == "heredoc_body")]
        return node.children

    def _visit_command(self, node: Node) -> list[Node]:
        assignments, unknown_values = self._parse_words(
            [each for each in node.children if each.type == _NON_WORD_NODES[0]]
        )
        words, unknown_words = self._parse_words([each for each in node.children if each.type not in _NON_WORD_NODES])
        command = Command(assignments, words, is_leading_cd=node.end_byte <= self._leading_cds_end)
        self._commands[node.id] = command
        self._script.steps.append(command)
        return [*unknown_values, *unknown_words, *(each for each in node.children if each.type in _NON_WORD_NODES[1:])]

    def _visit_redirect(self, node: Node) -> list[Node]:
        operator = next((each.type for each in node.children if not each.is_named), "")
        words, unknown = self._parse_words(node.children_by_field_name("destination"))
        if words and not operator.endswith("-"):
            target = words.pop(0)
            if not (operator.endswith("&") and re.fullmatch(r"[0-9]+|-", target.value or "")):
                self._script.steps.append(Redirect(target, is_write=operator != "<"))
        if words:  # In `ls >list -a`, the grammar parses -a as a second file.
            owner = node.parent and node.parent.child_by_field_name("body")
            while owner and owner.type in ("list", "pipeline", "negated_command"):
                owner = owner.named_children[-1]
            if owner and owner.id in self._commands:
                self._commands[owner.id].words += words
            else:
                self._script.is_complete = False
        return unknown

    def _parse_words(self, nodes: list[Node]) -> tuple[list[Word], list[Node]]:
        """Return the parsed words, and the nodes of those whose value is unknown."""
        words = [parse_word(self._get_text(node)) for node in nodes]
        unknown = [node for node, word in zip(nodes, words, strict=True) if word.value is None]
        self._script.is_fully_analyzed &= not unknown
        return words, unknown

    def _matches_bash_parse(self, node: Node) -> bool:
        """Return whether bash would tokenize the text of `node` as the grammar did."""
        if node.type in ("word", "regex", "extglob_pattern"):
            return not re.search(r"[\n;&|`]|\$\(", re.sub(r"\\[^\n]", "", self._get_text(node)))
        if node.type in ("heredoc_body", "heredoc_content", "string_content"):
            first = node.children[0].start_byte if node.children else node.end_byte
            return not _COMMAND_SUBSTITUTION.search(self._source[node.start_byte : first])
        if node.type == "heredoc_redirect":
            return not node.child_by_field_name("argument")
        if node.type == "comment":
            return self._source[node.start_byte - 1 : node.start_byte] in b" \t\n"
        if (
            node.type == "command_substitution"
            and self._get_text(node).startswith("`")
            and "\\" in self._get_text(node)
        ):
            return False
        if node.type in ("file_redirect", "herestring_redirect"):
            before = self._source[max(node.start_byte - 1, 0) : node.start_byte]
            if node.child_by_field_name("descriptor"):
                if before not in b" \t\n" or not re.match("[0-9]+[<>]", self._get_text(node)):
                    return False
            elif before.isdigit() or before == b"}":  # It may end a descriptor that the grammar missed.
                return False
        return node.type not in _STRUCTURAL_NODES or all(
            self._has_valid_separator(node, *pair) for pair in pairwise(node.children)
        )

    def _has_valid_separator(self, parent: Node, left: Node, right: Node) -> bool:
        raw_gap = self._source[left.end_byte : right.start_byte]
        gap = raw_gap.replace(b"\\\n", b"")
        if gap.strip(b" \t\n") or (raw_gap and not gap):
            return False
        if parent.type in _SINGLE_LINE_NODES:
            can_be_adjacent = right.type.endswith("_redirect") or (
                parent.type.endswith("_redirect") and not (left.is_named and right.is_named)
            )
            return b"\n" not in gap and (bool(gap) or can_be_adjacent)
        if right.type == "comment":
            return True
        if parent.type in _SEQUENCE_NODES and left.is_named and right.is_named:
            return b"\n" in gap
        return bool(gap) or left.type != "{"

    def _get_text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")
