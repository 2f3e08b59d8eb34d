"""Convert a query to weighted terms, and rank the matching files."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import islice, pairwise

from msgspec.structs import replace

from orchestrator.retrieval.bm25 import Bm25Index, Match, Term
from orchestrator.retrieval.file_categories import get_role_priors
from orchestrator.retrieval.structure import ProjectStructure
from orchestrator.retrieval.tokenizer import is_compound, normalize_identifier, separate_words

WEIGHTS = {
    "headline in body": 1.1,
    "headline in names": 0.7,
    "headline in title": 1.0,
    "headline in directories": 0.7,
    "headline is defined": 0.45,
    "symbol is declared": 2.0,
    "details in body": 0.45,
    "details in names": 0.3,
    "details in title": 0.15,
    "details in directories": 0.15,
    "identifier in body": 0.65,
    "identifier is defined": 0.85,
    "path alias": 2.2,
}
SIZE_EXPONENT = 0.085
"""Offsets BM25's length penalty: in code, long files contain most of the relevant results."""
MAX_REWARDED_CHARS = 150_000
"""A larger file is usually a table or generated."""
IMPORTER_EXPONENT = 0.04
"""For short queries only. A question is usually about a central module, while a bug can be anywhere."""
VARIANT_EXPONENT = -0.15
CENTRAL_FILE_PRIOR = 1.3
"""The prior of a large source file with many importers."""

MIN_CANDIDATE_COUNT = 60
MAX_QUERY_CHARS = 20_000
MAX_TERM_COUNT = 120
SHORT_QUERY_WORDS = 30
MAX_KEYWORD_COUNT = 8
FULL_MATCH_SCORE = 2.3
LEXICAL_CONFIDENCE_THRESHOLD = 1.3
"""At or above this lexical score, vector search is skipped. Any lower, and some tuning cases rank worse."""
VECTOR_WEIGHT = 0.38
"""The share of vectors in the fused score when the top lexical score is 1."""
MAX_VECTOR_WEIGHT = 0.9
MIN_TOP_SCORE = 0.15
"""Keeps normalization from inflating the best of several poor matches."""
UNRELATED_SIMILARITY = 0.15
"""The typical cosine similarity of two unrelated texts."""

# The parts of an issue template that say nothing about the bug: comments, headings and lists of versions.
_BOILERPLATE = re.compile(
    r"(?s:<!--.{,1000}?-->)|^(?:#{2,} .{,50}|\*\*.{,50}\*\*:?"
    r"|[-* ]*+[\w .-]{1,30}(?:(?::|==| ) *+v?\d++\.\d.{,60}|: None))\r?$",
    re.MULTILINE,
)


class Query:
    """A parsed query. The first line is the headline, like an issue title, and the rest is details."""

    def __init__(self, text: str, analyze: Callable[[str], list[str]]) -> None:
        self.text = text = text.strip()[:MAX_QUERY_CHARS].encode(errors="replace").decode()
        self.headline = " ".join(text.partition("\n")[0].split()[:SHORT_QUERY_WORDS])
        self.is_short = len(text.split()) <= SHORT_QUERY_WORDS
        self._priors = get_role_priors(text if self.is_short else "")
        self.headline_words = dict.fromkeys(analyze(separate_words(self.headline)), 1.0)
        if not self.is_short:
            first_line, _, rest = text.partition("\n")
            text = f"{first_line}\n{_BOILERPLATE.sub('', rest)}"
        self.detail_words = _compute_term_weights(
            analyze(separate_words(" ".join(text.split()[len(self.headline.split()) :])))
        )
        self.identifiers = _compute_term_weights(
            normalize_identifier(word) for word in re.findall(r"\w+(?:-\w+)*", text) if "-" in word or is_compound(word)
        )
        tokens = re.findall(r"\w+", self.headline)
        self._symbol = {tokens[-1]: 1.0} if tokens and len(self.text.split()) == 1 else {}
        self._joined = dict.fromkeys(map(normalize_identifier, [*tokens, *map("".join, pairwise(tokens))]), 1.0)
        self.names = {*self.identifiers, *self._joined}
        """Normalized identifiers that the query may refer to: "form data" matches FormData."""

    def build_signals(self) -> dict[str, list[Term]]:
        def build_field_terms(field: str, terms: Mapping[str, float]) -> list[Term]:
            return [(field, term, weight) for term, weight in terms.items()]

        # Prefixes let "configuration" match config.py.
        prefixes = {word[:n]: 0.7 for word in self.headline_words for n in range(4, len(word))}
        return {
            "headline in body": build_field_terms("body", self.headline_words),
            "headline in names": build_field_terms("names", self.headline_words),
            "headline in title": build_field_terms("title", prefixes | self.headline_words),
            "headline in directories": build_field_terms("directories", self.headline_words),
            "headline is defined": build_field_terms("defines", self._joined),
            "symbol is declared": build_field_terms("declares", self._symbol),
            "details in directories": build_field_terms("directories", self.detail_words),
            "details in body": build_field_terms("body", self.detail_words),
            "details in names": build_field_terms("names", self.detail_words),
            "details in title": build_field_terms("title", self.detail_words),
            "identifier in body": build_field_terms("identifiers", self.identifiers),
            "identifier is defined": build_field_terms("defines", self.identifiers),
            "path alias": build_field_terms("path_aliases", _compute_term_weights(_extract_path_aliases(self.text))),
        }

    def build_terms(self) -> list[Term]:
        merged: defaultdict[tuple[str, str], float] = defaultdict(float)
        for signal, terms in self.build_signals().items():
            for field, term, weight in terms:
                merged[field, term] += weight * WEIGHTS[signal]
        return [(field, term, weight) for (field, term), weight in merged.items() if weight]

    def get_role_prior(self, match: Match, structure: ProjectStructure) -> float:
        return self._priors[structure.roles.get(match.path, match.role)]

    def needs_vectors(self, lexical_matches: list[Match]) -> bool:
        """Loading the model takes time, so skip it for an issue, a symbol that was found, or a confident match."""
        if not lexical_matches:
            return self.is_short
        return self.is_short and not self._symbol and lexical_matches[0].score < LEXICAL_CONFIDENCE_THRESHOLD

    def compute_prior(self, match: Match, structure: ProjectStructure) -> float:
        """Return how likely the file is to be the answer, whatever its words."""
        return (
            self.get_role_prior(match, structure)
            * math.pow((min(match.size, MAX_REWARDED_CHARS) + 500) / 10_000, SIZE_EXPONENT)
            * math.pow(structure.importer_counts.get(match.path, 0) + 1, IMPORTER_EXPONENT if self.is_short else 0)
            * math.pow(structure.variant_counts.get(match.path, 1), VARIANT_EXPONENT)
        )


def rank_files(
    bm25: Bm25Index, structure: ProjectStructure, query: Query, limit: int, accept: Callable[[str], bool] = bool
) -> list[Match]:
    """Return up to `3 * limit` matches by descending score, normalized by keyword IDF to compare across queries."""
    terms, candidate_count = query.build_terms(), max(MIN_CANDIDATE_COUNT, 3 * limit)
    full_match = FULL_MATCH_SCORE * max(sum(compute_keyword_weights(bm25, query).values()), 1)
    while candidates := bm25.search_terms(terms, candidate_count):
        best_unseen_score = candidates[-1].score * CENTRAL_FILE_PRIOR / full_match
        for match in candidates:
            match.score *= query.compute_prior(match, structure) / full_match
        candidates.sort(key=lambda match: (-match.score, match.path))
        matches = list(islice((match for match in candidates if accept(match.path)), 3 * limit))
        # Tests, translations or copies can fill the candidates, since BM25 does not know the priors.
        if len(candidates) < candidate_count or (
            len(matches) >= limit and matches[limit // 3].score >= best_unseen_score
        ):
            return matches
        candidate_count *= 4
    return []


def compute_keyword_weights(bm25: Bm25Index, query: Query) -> dict[str, float]:
    """Return the query's MAX_KEYWORD_COUNT highest-weighted words, weighted by inverse document frequency."""
    weights = query.detail_words | query.headline_words
    idf_weights = {word: weight * bm25.compute_idf("body", word) for word, weight in weights.items()}
    return dict(sorted(idf_weights.items(), key=lambda pair: -pair[1])[:MAX_KEYWORD_COUNT])


def fuse_matches(
    query: Query, structure: ProjectStructure, lexical_matches: list[Match], vector_matches: list[Match]
) -> list[Match]:
    """Average both scores, each relative to its best. The lower the top lexical score, the more vectors weigh."""
    top_score = max(lexical_matches[0].score if lexical_matches else 0, MIN_TOP_SCORE)
    vector_weight = min(VECTOR_WEIGHT / math.sqrt(top_score), MAX_VECTOR_WEIGHT)
    similarities = {
        match.path: max(match.score - UNRELATED_SIMILARITY, 0) * query.get_role_prior(match, structure)
        for match in vector_matches
    }
    top_similarity = max([*similarities.values(), MIN_TOP_SCORE])
    # A match without vectors, such as a file that was just edited, keeps its lexical score.
    fused = {match.path: match for match in lexical_matches}
    for match in vector_matches:
        lexical_score = fused[match.path].score if match.path in fused else 0
        vector_score = top_score * similarities[match.path] / top_similarity
        if score := (1 - vector_weight) * lexical_score + vector_weight * vector_score:
            definition_index = match.definition_index if vector_weight > 0.5 or not lexical_score else None
            fused[match.path] = replace(match, score=score, definition_index=definition_index)
    return list(fused.values())


def _compute_term_weights(terms: Iterable[str]) -> dict[str, float]:
    """Weight `terms` by log frequency, scaled down to an L2 norm of at most 3."""
    weights = {term: 1 + math.log(count) for term, count in Counter(terms).most_common(MAX_TERM_COUNT)}
    scale = min(1.0, 3 / math.hypot(1e-9, *weights.values()))
    return {term: weight * scale for term, weight in weights.items()}


def _extract_path_aliases(text: str) -> list[str]:
    """Return the file name and every two or three consecutive components of each path or dotted name in `text`."""
    aliases = []
    for reference in dict.fromkeys(re.findall(r"(?<![\w-])[\w-]++(?:[./\\][\w-]++)+", text.lower())):
        parts = re.split(r"[./\\]", reference)
        aliases += ["/".join(parts[start : start + n]) for n in (2, 3) for start in range(len(parts) - n + 1)]
        aliases.append(".".join(parts[-2:]))
    return aliases
