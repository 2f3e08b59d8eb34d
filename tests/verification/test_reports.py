import pytest

from orchestrator.verification.reports import parse_console_output

GO_OUTPUT = """\
calc/calc.go:4:13: undefined: c
FAIL\tshop/calc [build failed]
--- FAIL: TestSum (0.00s)
FAIL
FAIL\tshop/old\t0.002s
"""
JEST_OUTPUT = "FAIL ./a.test.js\n  ● calc › works\n\nFAIL ./b.test.js\n  ● calc › works\n"


@pytest.mark.parametrize(
    ("framework", "output", "expected"),
    [
        ("go", GO_OUTPUT, ["shop/calc", "shop/old TestSum"]),
        ("jest", JEST_OUTPUT, ["./a.test.js calc › works", "./b.test.js calc › works"]),
    ],
)
def test_an_earlier_failure_cannot_hide_one_in_another_file_or_package(framework, output, expected):
    assert [each.test_id for each in parse_console_output(output, framework)] == expected
