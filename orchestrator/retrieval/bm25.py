"""The BM25 index: one document for each file, with its body, definitions and path as separate fields."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import tantivy
from msgspec import Struct

from orchestrator.retrieval.tokenizer import (
    build_identifier_analyzer,
    build_word_analyzer,
    normalize_identifier,
    separate_words,
)
from orchestrator.workspace.platform import limit_malloc_arenas

_FIELDS = {
    "body": "words",
    "names": "words",
    "directories": "words",
    "title": "words",
    "identifiers": "identifiers",
    "defines": "whitespace",
    "declares": "whitespace",
    "path_aliases": "whitespace",
}
_PRESENCE_FIELDS = ("identifiers", "declares")
"""Scored by IDF alone: an exact name counts the same in a long file, and no more for being repeated."""
_PACKAGE_ENTRY_STEMS = ("__init__", "index", "mod", "main", "lib")

Term = tuple[str, str, float]
"""A field, a term in it, and its weight."""


class Match(Struct):
    path: str
    role: str
    size: int
    score: float
    definition_index: int | None = None
    """For a vector match, the position of the nearest definition in `select_embedded_symbols`."""


class Bm25Index:
    def __init__(self, directory: Path) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_text_field("path", tokenizer_name="raw", index_option="basic")
        builder.add_bytes_field("metadata", stored=True)
        for name, analyzer in _FIELDS.items():
            builder.add_text_field(
                name, tokenizer_name=analyzer, index_option="basic" if name in _PRESENCE_FIELDS else "freq"
            )
        self._schema = builder.build()
        directory.mkdir(exist_ok=True)
        self._index = tantivy.Index(self._schema, str(directory))
        self._index.config_reader("manual")
        self.word_analyzer = build_word_analyzer()
        self._index.register_tokenizer("words", self.word_analyzer)
        self._index.register_tokenizer("identifiers", build_identifier_analyzer())
        self.reload_reader()

    def __len__(self) -> int:
        return self._searcher.num_docs

    def reload_reader(self) -> None:
        self._index.reload()
        self._searcher = self._index.searcher()
        self._cards: dict[tuple[int, int], tuple[str, str, int]] = {}
        self._frequencies: dict[tuple[str, str], int] = {}

    @contextmanager
    def open_writer(self, *, bulk: bool) -> Iterator["Bm25Writer"]:
        """Yield a writer and commit only if the block succeeds. tantivy allows one writer, so release it promptly."""
        limit_malloc_arenas()  # Each writer starts threads, which would each retain 15 MB.
        writer = self._index.writer(64_000_000, 2) if bulk else self._index.writer(15_000_000, 1)
        try:
            yield Bm25Writer(writer)
            writer.commit()
        finally:
            writer.wait_merging_threads()
        self.reload_reader()

    def get_document_frequency(self, field: str, term: str) -> int:
        """Count the documents containing `term`. `doc_freq` includes replaced documents until their segment merges."""
        if (field, term) not in self._frequencies:
            found = self._searcher.search(tantivy.Query.term_query(self._schema, field, term, "basic"), 1)
            self._frequencies[field, term] = found.count  # type: ignore[attr-defined]  # Missing from the stubs.
        return self._frequencies[field, term]

    def compute_idf(self, field: str, term: str) -> float:
        return math.log(1 + len(self) / (self.get_document_frequency(field, term) + 1))

    def search_terms(self, terms: Iterable[Term], limit: int) -> list[Match]:
        query = tantivy.Query.boolean_query([(tantivy.Occur.Should, self._build_term_query(*term)) for term in terms])
        hits = self._searcher.search(query, limit, count=False).hits
        return [Match(*self._read_card(address), score) for score, address in hits]

    def _build_term_query(self, field: str, term: str, weight: float) -> tantivy.Query:
        query = tantivy.Query.term_query(self._schema, field, term, "freq")
        if field in _PRESENCE_FIELDS:
            return tantivy.Query.const_score_query(query, weight * self.compute_idf(field, term))
        return tantivy.Query.boost_query(query, weight)

    def _read_card(self, address: tantivy.DocAddress) -> tuple[str, str, int]:
        """Return a document's path, role and size. Cached, because reading it decompresses a block."""
        if (key := (address.segment_ord, address.doc)) not in self._cards:
            role, size, path = self._searcher.doc(address)["metadata"][0].decode(errors="surrogateescape").split(" ", 2)
            self._cards[key] = path, role, int(size)
        return self._cards[key]


class Bm25Writer:
    def __init__(self, writer: tantivy.IndexWriter) -> None:
        self._writer = writer

    def remove_document(self, path: str) -> None:
        self._writer.delete_documents_by_term("path", ascii(path))

    def add_document(self, path: str, role: str, text: str, names: list[str], top_level_names: list[str]) -> None:
        document = tantivy.Document()
        document.add_text("path", ascii(path))
        document.add_bytes("metadata", f"{role} {len(text)} {path}".encode(errors="surrogateescape"))
        printable = path.encode(errors="replace").decode()
        *directories, title = split_module_path(printable)
        fields = {
            "body": separate_words(text),
            "identifiers": text.replace("_", "").replace("-", ""),
            "names": separate_words(" ".join(names)),
            "defines": normalize_identifier(" ".join([title, *names])),
            "declares": " ".join(set(top_level_names)),
            "directories": separate_words(" ".join(directories)),
            "title": separate_words(title),
            "path_aliases": " ".join(_list_path_aliases([*directories, title], printable)),
        }
        for field, value in fields.items():
            document.add_text(field, value)
        self._writer.add_document(document)


def split_module_path(path: str) -> list[str]:
    """Split `path` into module components: both `a/b/c.py` and `a/b/c/index.ts` yield a, b and c."""
    parts = re.sub(r"(?<=[^/])\.\w+$", "", path).split("/")
    return parts[:-1] if len(parts) > 1 and parts[-1] in _PACKAGE_ENTRY_STEMS else parts


def _list_path_aliases(parts: list[str], path: str) -> list[str]:
    """Return the file name and path suffixes by which a stack trace, import or query may refer to the file."""
    return [
        each.lower()
        for each in (path.rpartition("/")[2], "/".join(parts[-2:]), "/".join(parts[-3:]))
        if " " not in each
    ]
