"""Runs in semble's own environment: `semble_runner.py ACTION ARGUMENT...`, printing JSON."""

import json
import sys
import time
from pathlib import Path
from statistics import median


def make_model(directory: str) -> None:
    """Save a stub model of random vectors, with the real model's dimension and cost, over a WordPiece vocabulary."""
    import numpy
    from huggingface_hub import hf_hub_download
    from model2vec import StaticModel
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    vectors = numpy.random.default_rng(0).standard_normal((tokenizer.get_vocab_size(), 256)).astype("float32")
    StaticModel(vectors=vectors, tokenizer=tokenizer, normalize=True).save_pretrained(directory)


def rank_files(root: str, queries: str) -> list[list[str]]:
    from semble import SembleIndex

    semble_index = SembleIndex.from_path(root)
    found = (semble_index.search(query, top_k=50) for query in json.loads(Path(queries).read_text()))
    return [list(dict.fromkeys(result.chunk.file_path for result in results)) for results in found]


def measure_warm_latency(root: str, queries: str, edited_path: str) -> dict[str, float]:
    from semble import SembleIndex

    semble_index, searches, updates = SembleIndex.from_path(root), [], []
    for query in json.loads(Path(queries).read_text()):
        started = time.perf_counter()
        semble_index.search(query, top_k=10)
        searches.append(time.perf_counter() - started)
    for _ in range(3):
        with Path(root, edited_path).open("a") as file:
            file.write("# Edited.\n")
        started = time.perf_counter()
        SembleIndex.from_path(root)
        updates.append(time.perf_counter() - started)
    return {"query": median(searches) * 1000, "update": median(updates) * 1000}


if __name__ == "__main__":
    print(
        json.dumps(
            {"model": make_model, "rankings": rank_files, "warm": measure_warm_latency}[sys.argv[1]](*sys.argv[2:])
        )
    )
