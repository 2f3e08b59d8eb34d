"""Read piped input."""

import io
import sys
import threading

from orchestrator.headless.output import print_stderr
from orchestrator.protocol.errors import UsageError
from orchestrator.workspace.text import has_undecodable_bytes, is_binary, open_text_stream, to_display_text

MAX_BYTES = 10 * 2**20
REMINDER_DELAY_SECONDS = 1


def read_stdin() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    reminder = threading.Timer(
        REMINDER_DELAY_SECONDS, print_stderr, ["Waiting for input on stdin. Pass --no-stdin if there is none."]
    )
    reminder.start()
    # After a timeout this thread is still blocked, and holding the lock of sys.stdin would abort the exit.
    with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
        try:
            data = stream.read(1)
        finally:
            reminder.cancel()
        data += stream.read(MAX_BYTES)
    if len(data) > MAX_BYTES:
        raise UsageError(f"Stdin is over the limit of {MAX_BYTES // 2**20} MB. Save it to a file and pass the path.")
    if is_binary(data):
        raise UsageError("Stdin is binary, not text.")
    text = open_text_stream(io.BytesIO(data)).read()
    if has_undecodable_bytes(text):
        print_stderr(
            "warning: Stdin is not valid UTF-8, so its non-ASCII characters may be misread. Convert it to UTF-8."
        )
    return to_display_text(text)
