import asyncio
import random

import pytest

from orchestrator.repair.line_edits import iterate_line_edits


def list_edits(line, predict):
    async def predict_async(prefix):
        return predict(prefix)

    async def collect_edits():
        return [each async for each in iterate_line_edits(line, predict_async)]

    return asyncio.run(collect_edits())


@pytest.mark.parametrize(
    ("line", "predicted", "expected"),
    [
        ("    return text[1].lower() + rest", "    return text[0].upper()", "    return text[0].lower() + rest"),
        ("if key is None and strict:", "if key is not None:", "if key is not None and strict:"),
        ("size = 2 * count + count", "size = 2 * count", "size = 2 * count"),
    ],
)
def test_one_difference_of_a_prediction_is_applied_alone(line, predicted, expected):
    assert expected in list_edits(line, lambda prefix: predicted[len(prefix) :] if predicted.startswith(prefix) else "")


@pytest.mark.parametrize("seed", range(20))
def test_any_prediction_yields_single_lines_with_the_same_indentation(seed):
    generator = random.Random(seed)

    def create_text():
        return "".join(
            generator.choices(["a", "b1", " ", "(", ")", "+=", "'", "é", ",", "\t"], k=generator.randrange(12))
        )

    edits = list_edits(f"    x{create_text()}", lambda prefix: f"{create_text()}\n{create_text()}")
    assert all(each.startswith("    ") and "\n" not in each for each in edits)
