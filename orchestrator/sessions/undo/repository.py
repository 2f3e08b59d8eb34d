"""The git queries that undo needs. Nothing in `.git` is written."""

import io
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.sessions.file_state import FileState
from orchestrator.sessions.undo.blobs import BlobStore, ContentLostError
from orchestrator.workspace.git import decode_git_output, encode_git_input, run_git
from orchestrator.workspace.paths import find_repository_root

MAX_PATHSPEC_COUNT = 200
BATCH_OBJECT_COUNT, MAX_BATCHED_OBJECT_BYTES = 200, 2**20


class Status(Struct):
    """Paths are relative to the repository's directory."""

    head: str = ""
    dirty: set[str] = set()
    """Modified, staged and untracked files."""
    ignored: set[str] = set()


class Index(Struct):
    tracked: list[str]
    unchecked: list[str]
    """The files flagged assume-unchanged or skip-worktree, which `git status` reports as clean."""


class Repository:
    """A directory in a git work tree. Queries cover only that directory."""

    def __init__(self, directory: Path, environment: Mapping[str, str]) -> None:
        self._directory, self._environment = directory, environment

    def read_status(self) -> Status:
        options = "--porcelain=v2 -z --branch --no-ahead-behind --no-renames --ignore-submodules=all -uall"
        output = self._run_git("status", *options.split(), "--ignored=matching", "--", ".")
        repository_root = find_repository_root(self._directory) or self._directory
        prefix_length = sum(len(part) + 1 for part in self._directory.relative_to(repository_root).parts)
        status = Status()
        for row in map(decode_git_output, output.split(b"\0")):
            match row.split(" ", {"1": 8, "u": 10, "#": 2}.get(row[:1], 1)):
                case ["#", "branch.oid", head] if head != "(initial)":
                    status.head = head
                case ["1" | "u" | "?", *_, path]:
                    status.dirty.add(path[prefix_length:])
                case ["!", path]:
                    status.ignored.add(path[prefix_length:].rstrip("/"))
        return status

    def read_index(self) -> Index:
        listing = "\0" + decode_git_output(self._run_git("ls-files", "-vz"))
        return Index(re.findall(r"\0. ([^\0]+)", listing), re.findall(r"\0[a-zS] ([^\0]+)", listing))

    def list_filtered_files(self) -> list[str]:
        """List the files with a clean filter, which may drop content, as nbstripout does. LFS drops none."""
        filters = set(re.findall(rb"\0filter\.([^\0\n]+)\.clean\n", b"\0" + self._run_git("config", "-lz"))) - {b"lfs"}
        if not filters:
            return []
        output = self._run_git("check-attr", "-z", "--stdin", "filter", stdin=self._run_git("ls-files", "-z"))
        fields = output.split(b"\0")[:-1]
        return [
            decode_git_output(name) for name, value in zip(fields[::3], fields[2::3], strict=True) if value in filters
        ]

    def list_touched_files(self) -> set[str]:
        """List the tracked files whose metadata differs from their index entry. Git compares times in seconds."""
        options = "--name-only -z --relative --ignore-submodules=all".split()
        config = {"core.trustCtime": "true", "core.checkStat": "default"}
        return set(decode_git_output(self._run_git("diff-files", *options, config=config)).split("\0")[:-1])

    def filter_ignored(self, names: Iterable[str]) -> list[str]:
        """Return those of `names` that match an ignore rule, tracked or not."""
        # It refuses --literal-pathspecs, so "./" keeps a name that starts with a colon from being pathspec magic.
        stdin = encode_git_input("".join(f"./{name}\0" for name in names))
        result = run_git(
            ["check-ignore", "--no-index", "--stdin", "-z"], self._directory, self._environment, stdin=stdin
        )
        return [name.removeprefix("./") for name in decode_git_output(result.stdout).split("\0")[:-1]]

    def read_head(self) -> str:
        """Return the current commit's id, or an empty string."""
        return self._read_loose_head() or self.resolve_head()

    def resolve_head(self) -> str:
        """Like `read_head`, but always run git, so the result is empty if git rejects the repository."""
        with suppress(OSError):
            return self._run_git("rev-parse", "--verify", "--quiet", "HEAD").decode().strip()
        return ""

    def find_latest_commit(self, names: Sequence[str], since_ns: int) -> str:
        """Return the id of the latest commit after `since_ns` that changed one of `names`, or an empty string."""
        options = "-1", "--format=%H", "--no-show-signature", "--no-follow", f"--since=@{since_ns // 10**9} +0000"
        return self._run_git("log", *options, "--", *names[:MAX_PATHSPEC_COUNT]).decode().strip()

    def find_object_ids(self, commit: str, names: Sequence[str]) -> dict[str, str]:
        pathspecs = names if len(names) <= MAX_PATHSPEC_COUNT else ["."]
        with suppress(OSError):  # A command may have deleted the repository.
            listing = decode_git_output(self._run_git("ls-tree", "-rz", commit, "--", *pathspecs))
            return {name: object_id for object_id, name in re.findall(r"\d+ blob (\w+)\t([^\0]+)", listing)}
        return {}

    def read_blob(self, name: str, state: FileState) -> bytes:
        """Git may accept either line ending as clean, so `state.size` selects the one that the work tree had."""
        data = self._run_git("cat-file", "--filters", f"--path={name}", "--", state.content)
        unix = data.replace(b"\r\n", b"\n")
        return next((each for each in (data, unix, unix.replace(b"\n", b"\r\n")) if len(each) == state.size), data)

    def read_raw_blobs(self, object_ids: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Yield each of `object_ids` that exists with its unfiltered content, using one process."""
        output = io.BytesIO(self._run_git("cat-file", "--batch", stdin="\n".join([*object_ids, ""]).encode()))
        for header in output:
            match header.decode().split():
                case [object_id, _, size]:
                    yield object_id, output.read(int(size) + 1)[:-1]

    def _read_loose_head(self) -> str:
        """Return the current branch's commit if `.git` has it as a loose ref, which takes no process to read."""
        if "GIT_DIR" not in self._environment and (repository_root := find_repository_root(self._directory)):
            with suppress(OSError):
                head = (repository_root / ".git/HEAD").read_bytes()
                if branch := re.fullmatch(rb"ref: (refs/heads/[\w/.-]+)\n", head):
                    commit = (repository_root / ".git" / branch[1].decode()).read_bytes().strip()
                    return commit.decode() if commit.isalnum() else ""
        return ""

    def _run_git(self, *arguments: str, stdin: bytes = b"", config: Mapping[str, str] = {}) -> bytes:
        result = run_git(
            ["--literal-pathspecs", *arguments], self._directory, self._environment, config=config, stdin=stdin
        )
        if result.error:
            raise OSError(f"git {arguments[0]} failed: {result.error[:200]}")
        return result.stdout


class StateResolver:
    """Converts a "git" state to one in the blob store, and an "arrived" state to None."""

    def __init__(self, blobs: BlobStore, environment: Mapping[str, str]) -> None:
        self._blobs, self._environment = blobs, environment
        self._resolved: dict[FileState, FileState] = {}

    def load_states(self, states: Iterable[tuple[Path, FileState]]) -> None:
        """Resolve `states` in advance, with few processes."""
        self._resolved = _resolve_states_in_batches(states, self._blobs, self._environment)

    def resolve_state(self, path: Path, state: FileState | None) -> FileState | None:
        if not state or state.kind != "git":
            return None if state and state.kind == "arrived" else state
        if state not in self._resolved or not state.owner:  # Without an owner, the mode depends on `path`.
            self._resolved[state] = _resolve_git_state(path, state, self._blobs, self._environment)
        return self._resolved[state]


def _resolve_states_in_batches(
    states: Iterable[tuple[Path, FileState]], blobs: BlobStore, environment: Mapping[str, str]
) -> dict[FileState, FileState]:
    """Resolve the "git" states that need no conversion. The rest need a process each."""
    find_root = cache(find_repository_root)
    states_by_root: dict[Path, list[FileState]] = {}
    for path, state in states:
        is_eligible = state.kind == "git" and state.owner and state.size <= MAX_BATCHED_OBJECT_BYTES
        if is_eligible and state.content.isalnum() and (repository_root := find_root(path.parent)):
            states_by_root.setdefault(repository_root, []).append(state)
    resolved = {}
    for repository_root, group in states_by_root.items():
        for start in range(0, len(group), BATCH_OBJECT_COUNT):
            batch = group[start : start + BATCH_OBJECT_COUNT]
            with suppress(OSError):
                contents = dict(
                    Repository(repository_root, environment).read_raw_blobs([state.content for state in batch])
                )
                for state in batch:
                    if (data := contents.get(state.content)) is not None and len(data) == state.size:
                        resolved[state] = _store_content(state, data, stat.S_IMODE(state.mode), blobs)
    return resolved


def _resolve_git_state(path: Path, state: FileState, blobs: BlobStore, environment: Mapping[str, str]) -> FileState:
    repository_root = find_repository_root(path.parent)
    try:
        if not repository_root or not state.content.isalnum():
            raise OSError("not found")
        data = Repository(repository_root, environment).read_blob(path.relative_to(repository_root).as_posix(), state)
    except OSError as error:
        raise ContentLostError(f"the repository that held its earlier content no longer has it ({error})") from None
    mode = stat.S_IMODE(state.mode)
    if state.owner is None:  # Only the execute bit is known.
        access = (path.stat().st_mode if path.is_file() else mode) & 0o666
        mode = access | ((access & 0o444) >> 2 if mode & stat.S_IXUSR else 0)
    return _store_content(state, data, mode, blobs)


def _store_content(state: FileState, data: bytes, mode: int, blobs: BlobStore) -> FileState:
    return replace(state, kind="link" if stat.S_ISLNK(state.mode) else "file", content=blobs.put_blob(data), mode=mode)
