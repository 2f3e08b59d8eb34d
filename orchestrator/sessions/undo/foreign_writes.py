"""Save what other programs write while a command runs, in case the command then rewrites the same file."""

import asyncio
import stat
import time
from contextlib import suppress
from pathlib import Path

from orchestrator.sessions.undo.activity import Sample, subtract_counters
from orchestrator.sessions.undo.attribution import Evidence
from orchestrator.sessions.undo.blobs import BlobStore
from orchestrator.sessions.undo.snapshot import Snapshot
from orchestrator.sessions.undo.snapshot_taker import SnapshotTaker
from orchestrator.workspace.threads import run_in_thread

MIN_INTERVAL_SECONDS = 0.05
CPU_SHARE = 0.05


async def save_foreign_writes(
    root: Path, snapshots: SnapshotTaker, snapshot: Snapshot, evidence: Evidence, blobs: BlobStore
) -> None:
    """Fill `evidence.foreign_states` until cancelled. It scans only after another process has written to a disk."""
    monitor, interval = evidence.monitor, MIN_INTERVAL_SECONDS
    dirtied_bytes = monitor.samples[0].other.dirtied_bytes
    while True:
        await asyncio.sleep(interval)
        if dirtied_bytes == monitor.samples[-1].other.dirtied_bytes:
            continue
        dirtied_bytes, start_time = monitor.samples[-1].other.dirtied_bytes, time.monotonic()
        current, changed, _ = await run_in_thread(lambda: snapshots.rescan_tree(snapshot, snapshot.metadata))
        monitor.take_sample()
        for name in changed:
            if (
                (metadata := current.get(name))
                and stat.S_ISREG(metadata.mode)
                and metadata != snapshot.metadata.get(name)
            ):
                samples = monitor.find_interval(metadata.mtime_ns)
                earlier = snapshot.metadata.get(name)
                # An append to a page that is already dirty adds nothing to `dirtied_bytes`.
                growth = metadata.size - earlier.size if earlier and name in evidence.targets else 0
                if samples and _is_foreign(*samples, growth if growth > 0 else metadata.size):
                    with suppress(OSError):
                        state = blobs.read_state(root / name, save=True)
                        if state and state.ctime_ns == metadata.ctime_ns:
                            evidence.foreign_states[name] = state
        interval = max(MIN_INTERVAL_SECONDS, (time.monotonic() - start_time) / CPU_SHARE)


def _is_foreign(start: Sample, end: Sample, min_written_bytes: int) -> bool:
    own, other = subtract_counters(end.own, start.own), subtract_counters(end.other, start.other)
    return other.dirtied_bytes > 0 and (
        not own.written_bytes or (not own.dirtied_bytes and own.written_bytes < min_written_bytes)
    )
