"""Terminate child process groups even if Orchestrator receives SIGKILL."""

import subprocess
from contextlib import suppress

from orchestrator.workspace import platform

GRACE_SECONDS = 2
"""The time between SIGTERM and SIGKILL, in which a command can run its cleanup traps."""

# The script stores the latest list of group IDs from stdin, and signals those groups at EOF.
_SCRIPT = """
while read -r line; do groups=$line; done
signal_groups() {
    remaining=
    for group in $groups; do kill -s "$1" -- "-$group" && remaining="$remaining $group"; done
    groups=$remaining
}
signal_groups TERM
polls=$(($1 * 10))
while [ -n "$groups" ] && [ $((polls -= 1)) -ge 0 ]; do sleep 0.1; signal_groups 0; done
signal_groups KILL
"""


class Reaper:
    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._shell: subprocess.Popen[bytes] | None = None

    def register_group(self, group: int) -> None:
        self._groups.add(group)
        self._send_groups()

    def unregister_group(self, group: int) -> None:
        """Stop tracking `group`, because the ID of an exited group can be reused."""
        if group in self._groups:
            self._groups.remove(group)
            self._send_groups()

    def close(self) -> None:
        if shell := self._shell:
            self._shell = None
            shell.communicate()

    def _send_groups(self) -> None:
        if not platform.HAS_PROCESS_GROUPS:
            return
        with suppress(OSError):
            devnull = subprocess.DEVNULL
            self._shell = self._shell or subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "reaper", str(GRACE_SECONDS)],
                0,
                stdin=subprocess.PIPE,
                stdout=devnull,
                stderr=devnull,
                env={},
                **platform.DETACHED,
            )
            assert self._shell.stdin
            self._shell.stdin.write(" ".join(map(str, self._groups)).encode() + b"\n")
