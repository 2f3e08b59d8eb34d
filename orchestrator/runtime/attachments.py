"""Convert the files that the user attaches to Attachments, applying the secret and deny rules."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.protocol.effects import Read
from orchestrator.protocol.errors import PermissionDeniedError, ToolError, UsageError, describe_error
from orchestrator.protocol.messages import Image
from orchestrator.protocol.prompts import Attachment
from orchestrator.runtime.scope import WorkspaceScope
from orchestrator.sessions.session import Session
from orchestrator.tools.executor import ToolExecutor
from orchestrator.workspace.paths import Workspace
from orchestrator.workspace.text import resolve_existing_file

MAX_MENTION_COUNT = 20
_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n\0]+)"(:\d+(?:-\d+)?)?|([^\s\0]+))')
_LINE_RANGE = r"(.+):(\d{1,9})(?:-(\d{1,9}))?"


class Mention(NamedTuple):
    name: str
    """The text after the `@`, without quotes."""
    path: str
    lines: range | None = None

    @property
    def has_invalid_range(self) -> bool:
        return self.lines is not None and not 0 < self.lines.start < self.lines.stop


def find_mentions(workspace: Workspace, text: str) -> list[Mention]:
    """Return the `@path` and `@path:2-3` mentions whose path exists, which excludes decorators and user handles."""
    mentions = []
    for quoted, line_suffix, bare in _MENTION.findall(text):
        names = filter(None, [quoted + line_suffix, bare, bare.rstrip(".,;:!?)'\"")])
        candidates = (each for name in names for each in _list_interpretations(name))
        mentions += [each for each in candidates if os.path.exists(workspace.resolve(each.path))][:1]
    return list(dict.fromkeys(mentions))


def _list_interpretations(name: str) -> Iterator[Mention]:
    yield Mention(name, name)
    if match := re.fullmatch(_LINE_RANGE, name):
        yield Mention(name, match[1], range(int(match[2]), int(match[3] or match[2]) + 1))


async def read_mentions(scope: WorkspaceScope, executor: ToolExecutor, session: Session, text: str) -> list[Attachment]:
    """Read each mention in `text` through the tool executor, so that permissions and output limits apply."""
    mentions = find_mentions(scope.workspace, text)
    if invalid := next((each for each in mentions if each.has_invalid_range), None):
        raise UsageError(f"@{invalid.name} has an invalid line range. Write FIRST-LAST, with 1 <= FIRST <= LAST.")
    if len(mentions) > MAX_MENTION_COUNT:
        scope.warn(f"Only the first {MAX_MENTION_COUNT} of {len(mentions)} files are attached.")
    attachments = []
    for index, (name, path, lines) in enumerate(mentions[:MAX_MENTION_COUNT]):
        tool = "list_directory" if scope.workspace.resolve(path).is_dir() and not lines else "read_file"
        arguments = {"path": path, "offset": lines.start, "limit": len(lines)} if lines else {"path": path}
        result = await executor.call_tool(tool, arguments, f"attachment-{index}")
        if not result.is_error:
            session.seen_digests.update(result.seen)
            attachments.append(Attachment(name, result.text, result.images))
        elif lines and result.status != "refused":
            raise UsageError(f"Cannot attach @{name}: {result.text.removeprefix('Error: ')}")
    return attachments


def load_images(scope: WorkspaceScope, paths: Iterable[Path]) -> tuple[Image, ...]:
    """Load the `--image` files, from any directory. Raises UsageError if one is secret, denied or not an image."""
    from orchestrator.workspace.images import load_image  # Pillow is slow to import.

    images = []
    for path in paths:
        name = scope.workspace.format_path(path)
        if scope.is_file_hidden(path) or scope.is_file_hidden(scope.workspace.resolve(path)):
            raise UsageError(f"--image: {name} is secret or denied.")
        try:
            images.append(
                load_image(resolve_existing_file(scope.workspace, name), name, scope.settings.max_image_mb)[0]
            )
        except (ToolError, OSError) as error:
            raise UsageError(f"--image: {describe_error(error)}") from None
    return tuple(images)


async def authorize_attachment(scope: WorkspaceScope, name: str, path: str, *, may_ask: bool) -> None:
    """Authorize content that the front end supplies. Only a secret or denied `path` is checked, in any directory."""
    if not any(scope.is_file_hidden(each) for each in (Path(path), scope.workspace.resolve(path))):
        return
    verdict = scope.gate.evaluate_call("read_file", name, [Read(path)])
    if verdict.outcome == "no" or (verdict.outcome == "ask" and not may_ask):
        hint = f" To send it, add the allow rule {verdict.rules[0]}." if verdict.rules else ""
        raise UsageError(f"Attaching {name} {verdict.reason}, so nothing was sent.{hint}")
    try:
        await scope.gate.authorize_call("read_file", name, [Read(path)])
    except PermissionDeniedError:
        raise UsageError(f"Attaching the secret file {name} was not approved, so nothing was sent.") from None
