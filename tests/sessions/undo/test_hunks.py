"""Undo, redo, rewind and diffs in a file that someone else has edited too."""

import os
import random

import pytest

from orchestrator.editing.merging import merge_contents
from tests.support.worker import TurnDriver

SECTION_COUNT = 8
LINES = (b"\n", b"\r\n", b"    pass\n", b"}\n", b"caf\xe9\r\n", "ü\u2028\x0c\n".encode(), b"a\rb\n")
TEXT = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
def worker(tools):
    (tools.root / "a").write_text(TEXT)
    return TurnDriver(tools)


def replace_line(number, text):
    return "replace_in_file", {"path": "a", "old_string": f"line {number}\n", "new_string": f"{text}\n"}


def list_changed_lines(diff):
    return [line for line in diff.splitlines() if line[0] in "+-" and line[:3] not in ("+++", "---")]


class Document:
    """Sections of repetitive lines in mixed encodings. Each has a unique heading and belongs to one author."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.sections = [self.random.choices(LINES, k=self.random.randint(0, 5)) for _ in range(SECTION_COUNT)]
        self.ending = self.random.choice([b"", b"end", b"end\r"])
        indexes = self.random.sample(range(SECTION_COUNT), SECTION_COUNT)
        self.agent_indexes, self.user_indexes = indexes[::2], indexes[1::2]

    def edit_sections(self, sections, indexes):
        """Return a copy of `sections` with an insertion, deletion or replacement in some of `indexes`."""
        edited = [list(lines) for lines in sections]
        for index in self.random.sample(indexes, self.random.randint(1, len(indexes))):
            start = self.random.randint(0, len(edited[index]))
            lines = self.random.choices([*LINES, b"%f\n" % self.random.random()], k=self.random.randint(0, 3))
            edited[index][start : start + self.random.randint(0, 2)] = lines
        return edited

    def render_content(self, agent_sections, user_sections):
        chunks = []
        for index in range(SECTION_COUNT):
            chunks += [b"heading %d.%d\n" % (index, row) for row in range(6)]
            chunks += (agent_sections if index in self.agent_indexes else user_sections)[index]
        return b"".join(chunks) + self.ending


def test_separate_edits_merge_exactly():
    for seed in range(1000):
        document = Document(seed)
        base = document.sections
        agent = document.edit_sections(base, document.agent_indexes)
        user = document.edit_sections(base, document.user_indexes)
        contents = [document.render_content(*pair) for pair in ((agent, base), (base, base), (agent, user))]
        assert merge_contents(*contents) == document.render_content(base, user), seed


@pytest.mark.parametrize(
    "contents",
    [
        (b"a\nb\nc\n", b"a\nX\nc\n", b"a\nY\nc\n"),
        (b"a\nb\nc\n", b"X\nb\nc\n", b"a\nY\nc\n"),
        (b"a\n", b"a\nX\n", b"a\nY\n"),
        (b"a\nb\nc\nd\ne\n", b"a\ne\n", b"a\nb\nc\nY\nd\ne\n"),
        (b"x\nx\nx\nx\nx\n", b"x\nx\nx\nx\n", b"x\nY\nx\nx\nx\nx\n"),
        (b"a\n\0\nc\n", b"X\n\0\nc\n", b"a\n\0\nY\n"),
    ],
    ids=["same line", "adjacent lines", "same position", "inside a deletion", "ambiguous position", "binary"],
)
def test_overlapping_edits_do_not_merge(contents):
    assert merge_contents(*contents) is None


@pytest.mark.parametrize("seed", range(int(os.environ.get("UNDO_SEED_COUNT", 6))))
def test_undo_redo_and_rewind_keep_interleaved_user_edits_exactly(worker, tmp_path, seed):
    document, file = Document(seed), worker.root / "a"
    versions, user = [document.sections], document.sections
    file.write_bytes(document.render_content(versions[0], user))
    if seed % 2:
        worker.run_as_user("git init -q; git add .; git commit -qm start")

    def edit_as_user(agent):
        nonlocal user
        user = document.edit_sections(user, document.user_indexes)
        file.write_bytes(document.render_content(agent, user))

    def check_outcome(outcome, agent):
        assert outcome.is_complete and file.read_bytes() == document.render_content(agent, user), str(outcome)

    while len(versions) < 4:
        if (edited := document.edit_sections(versions[-1], document.agent_indexes)) not in versions:
            versions.append(edited)
            (tmp_path / "next").write_bytes(document.render_content(edited, user))
            worker.run_turn(f"cp {tmp_path}/next a")
            edit_as_user(edited)
    check_outcome(worker.undo_last_turn(), versions[2])
    edit_as_user(versions[2])
    check_outcome(worker.redo_last_turn(), versions[3])
    check_outcome(worker.rewind_to_turn_number(1), versions[0])
    edit_as_user(versions[0])
    check_outcome(worker.redo_last_turn(), versions[3])


def test_diff_and_undo_leave_out_the_edits_of_others(worker):
    worker.run_turn(replace_line(2, "first"))
    worker.run_as_user("sed -i 's/line 10/mine/' a")
    worker.run_turn("sed -i 's/line 5/second/' a", replace_line(6, "third"))
    worker.run_as_user("sed -i 's/line 20/bottom/' a; chmod 600 a")
    expected = ["-line 2", "+first", "-line 5", "-line 6", "+second", "+third"]
    assert list_changed_lines(worker.format_diff()) == expected
    assert str(worker.undo_last_turn()) == "Restored a.\nKept the other edits in a.\nReverted turn 2, 'turn 2'."
    worker.undo_last_turn()
    assert (worker.root / "a").read_text() == TEXT.replace("line 10", "mine").replace("line 20", "bottom")
    assert (worker.root / "a").stat().st_mode & 0o777 == 0o600


def test_an_overlapping_edit_is_refused_and_left_out_of_the_diff(worker):
    worker.run_turn(replace_line(2, "first"), replace_line(15, "second"))
    worker.run_as_user("sed -i s/second/mine/ a")
    expected = (worker.root / "a").read_text()
    assert list_changed_lines(worker.format_diff()) == ["-line 2", "+first", "-line 15", "+second"]
    outcome = worker.undo_last_turn()
    assert outcome.is_failure and "Left a alone: it was changed since, and the edits overlap." in str(outcome)
    assert (worker.root / "a").read_text() == expected


def test_a_new_file_that_the_user_extended_is_kept(worker):
    worker.run_turn(("write_file", {"path": "new", "content": TEXT}))
    worker.run_as_user("echo mine >> new")
    assert "mine" not in worker.format_diff() and list(worker.undo_last_turn().conflicts) == ["new"]
    assert (worker.root / "new").read_text() == TEXT + "mine\n"


def test_without_the_stored_result_an_edited_file_is_left_unchanged(worker, home):
    worker.run_turn(replace_line(2, "first"))
    (blob,) = [path for path in (home / ".minillm/undo").iterdir() if "first" in path.read_text()]
    blob.unlink()  # Earlier releases stored no results.
    worker.run_as_user("echo mine >> a")
    assert "+first" in worker.format_diff() and worker.undo_last_turn().conflicts == {"a": "it was changed since"}


@pytest.mark.parametrize("author", ["user", "command", "tool", None])
def test_undo_names_the_turn_and_the_commit_that_remains(worker, author):
    worker.run_as_user("git init -q; git add .; git commit -qm start")
    worker.run_turn(replace_line(2, "first"))
    if author == "user":
        worker.run_as_user("git commit -qam change")
    elif author:
        worker.run_turn("git commit -qam change" if author == "command" else ("git_commit", {"message": "change"}))
    commit_id = worker.tools("run_command", command="git rev-parse HEAD").text[:7]
    report = str(worker.undo_last_turn())
    assert "Reverted turn 1, 'turn 1'." in report and (worker.root / "a").read_text() == TEXT
    assert report.count(f"Commit {commit_id} remains") == (1 if author else 0)


def test_undo_all_after_an_undo_does_not_revert_hunks_twice(worker):
    worker.run_turn(replace_line(2, "first\nsecond"))

    async def edit_without_evidence():
        async with worker.tools.controller.undo.exclude_user_changes():
            worker.run_as_user("sed -i 's/line 10/unknown/' a")

    worker.tools("run_command", command="sleep 30", background=True)
    worker.tools.loop.run(edit_without_evidence())
    worker.tools("stop_job", job=1)
    assert worker.undo_last_turn().unattributed == ["a"]
    assert (worker.root / "a").read_text() == TEXT.replace("line 10", "unknown")
    assert worker.undo_last_turn(include_unattributed=True).is_complete and (worker.root / "a").read_text() == TEXT


def test_undo_names_the_session_of_a_turn_that_is_not_in_the_current_one(worker, tools):
    worker.run_turn(replace_line(2, "first"))
    earlier_id = tools.controller.session.id
    tools.controller.switch_session(tools.controller.store.create_session())
    assert f"from the session {earlier_id}." in str(worker.undo_last_turn())
