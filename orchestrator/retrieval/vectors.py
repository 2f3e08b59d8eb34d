"""Embedding search, with one vector for each file and one for each of its definitions."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from orchestrator.retrieval.bm25 import Match, split_module_path
from orchestrator.retrieval.index import ProgressCallback, SearchIndex
from orchestrator.retrieval.symbols import Symbol
from orchestrator.retrieval.tokenizer import separate_words

if TYPE_CHECKING:
    from orchestrator.retrieval.embedder import Embed

MAX_DEFINITION_COUNT = 24
MAX_SECTION_COUNT = 2
SECTION_LINES = 40
MAX_PASSAGE_WORDS = 40
SCORED_PASSAGE_COUNT = 3
MAX_NEIGHBOR_COUNT = 100

_COMMENT_LINE = re.compile(r"\s*(?://|/?\*|#(?![\[!]|include|define|if|endif))")
_PREAMBLE_LINE = re.compile(r"(?i)\b(import|require|include|copyright|licen[cs]e)|^use ")


def select_embedded_symbols(role: str, symbols: list[Symbol]) -> list[Symbol]:
    """Return the definitions that get a vector each: the largest ones of a source file."""
    candidates = [each for each in symbols if each.depth <= 1 and each.end > each.start] if role == "source" else []
    return sorted(candidates, key=lambda each: each.start - each.end)[:MAX_DEFINITION_COUNT]


def generate_passages(path: str, role: str, text: str, symbols: list[Symbol]) -> Iterator[str]:
    """Yield the texts to embed for a file: a summary, then one for each definition or, without any, each section."""
    lines, title = text.split("\n"), _normalize_words(" ".join(split_module_path(path)[-2:]))

    def format_passage(heading: str, body: Iterable[str]) -> str:
        words = _normalize_words(" ".join(body)[:1000]).split()
        return f"{title}: {heading}. {' '.join(words[:MAX_PASSAGE_WORDS])}"

    names = dict.fromkeys(_normalize_words(symbol.name) for symbol in sorted(symbols, key=lambda each: each.depth))
    preamble = (line for line in lines[:SECTION_LINES] if not _PREAMBLE_LINE.search(line))
    yield format_passage(", ".join(list(names)[:10]), preamble)
    for symbol in select_embedded_symbols(role, symbols):
        first = symbol.start - 1
        while 0 < first <= len(lines) and _COMMENT_LINE.match(lines[first - 1]):
            first -= 1
        body = lines[first : symbol.end]
        # A long signature must not displace the docstring.
        docstring = re.search(r'(?s):\n\s*r?"""(.*?)"""', "\n".join(body))
        yield format_passage(_normalize_words(symbol.name), [docstring[1] if docstring else "", *body])
    if not symbols and role in ("source", "document"):
        for start in range(SECTION_LINES, len(lines), SECTION_LINES)[:MAX_SECTION_COUNT]:
            yield format_passage("", lines[start : start + SECTION_LINES])


def _normalize_words(code: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]{2,}", separate_words(code))).lower()


class VectorIndex:
    def __init__(self, index: SearchIndex, model: str) -> None:
        self._index, self.model = index, model
        self._version: object = None

    @cached_property
    def embed_texts(self) -> "Embed":
        from orchestrator.retrieval.embedder import load_embedder

        return load_embedder(self.model)

    def embed_pending_files(self, progress: ProgressCallback) -> None:
        """Embed the files without vectors. Each is committed separately, so interruption is safe."""
        catalog = self._index.catalog
        pending = catalog.list_unembedded_files(self.model)
        for done, (path, stamp, role) in enumerate(pending, 1):
            texts = list(generate_passages(path, role, self._index.files.read(path), catalog.get_symbols(path) or []))
            catalog.store_vectors(path, stamp, self.model, self.embed_texts(texts).astype("float16").tobytes())
            progress(done, len(pending))

    def find_nearest_files(self, text: str, extra_paths: Iterable[str]) -> list[Match]:
        """Return the files nearest to `text`, and those of `extra_paths` that have vectors.

        A file's score is the mean of its best few passages, so that one chance resemblance does not decide.
        """
        import numpy

        query_vector = self.embed_texts([_normalize_words(text)])[0]
        self._load_vectors(len(query_vector))
        similarities = numpy.full(self._is_passage.shape, -1, "float32")  # A row for each file.
        similarities[self._is_passage] = self._matrix @ query_vector
        best = -numpy.sort(-similarities)[:, :SCORED_PASSAGE_COUNT]
        scores = best.mean(axis=1, where=self._is_passage[:, :SCORED_PASSAGE_COUNT])
        extra_rows = [self._row_by_path[path] for path in extra_paths if path in self._row_by_path]
        rows = dict.fromkeys([*numpy.argsort(-scores)[:MAX_NEIGHBOR_COUNT].tolist(), *extra_rows])
        return [Match(*self._files[row], 0, float(scores[row]), int(similarities[row, 1:].argmax())) for row in rows]

    def _load_vectors(self, dimension: int) -> None:
        import numpy

        if self._version == (version := (self._index.catalog, self._index.catalog.version)):
            return
        self._version, rows = version, self._index.catalog.get_vectors(self.model)
        self._files = [(path, role) for path, role, _ in rows]
        self._row_by_path = {path: row for row, (path, _) in enumerate(self._files)}
        stacked = numpy.frombuffer(b"".join(vectors for *_, vectors in rows), "float16")
        self._matrix = stacked.reshape(-1, dimension).astype("float32")
        passage_counts = numpy.array([len(vectors) // stacked.itemsize // dimension for *_, vectors in rows])
        self._is_passage = numpy.arange(MAX_DEFINITION_COUNT + 1) < passage_counts[:, None]
