"""Sample the kernel's I/O counters while commands run, to learn which processes were writing at a given time."""

import asyncio
import os
import sys
import threading
import time
from bisect import bisect_left, bisect_right
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from orchestrator.sessions.undo.proc_files import ProcFiles

MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS = 0.004, 5.0
CPU_SHARE = 0.05
_CLOCK_REALTIME_COARSE = 5
_KERNEL_THREAD_FLAG = 0x00200000


class Counters(NamedTuple):
    read_bytes: int = 0
    written_bytes: int = 0
    """Bytes passed to write system calls, including those on pipes and terminals."""
    dirtied_bytes: int = 0
    """Bytes added to the page cache of disk-backed files."""


class Sample(NamedTuple):
    start_ns: int
    """From the coarse clock that stamps files, so a file with an earlier timestamp changed before this sample."""
    end_ns: int
    own: Counters
    """The counters of this process's descendants and worker threads."""
    other: Counters
    activity_key: int
    """Changes when a descendant starts, exits, runs or does I/O, and when a call starts or ends."""


class ActivityMonitor:
    """Without Linux's /proc, it takes no samples. Create it on the event loop's thread, and `close` it."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self._is_supported = sys.platform == "linux" and os.path.exists("/proc/self/io")
        self._pid = str(os.getpid())
        self._is_own: dict[str, bool | None] = {self._pid: True}
        """By name in /proc. None for a process that cannot be measured, and for an entry that is not a process."""
        self._files = ProcFiles()
        self._call_thread_id = threading.get_native_id()
        self._event_count = 0
        self._lock = threading.Lock()
        self._stopped: threading.Event | None = None
        self._start_timer: asyncio.TimerHandle | None = None

    def start_sampling(self) -> Sample | None:
        self.stop_sampling()
        if sample := self.mark_boundary():  # A command that ends within the first interval needs no thread.
            self._start_timer = asyncio.get_running_loop().call_later(MIN_INTERVAL_SECONDS, self._start_thread)
        return sample

    def stop_sampling(self) -> None:
        if self._start_timer:
            self._start_timer.cancel()
        if self._stopped:
            self._stopped.set()

    def close(self) -> None:
        """Take the last sample."""
        self.stop_sampling()
        self.take_sample()
        with self._lock:
            self._is_supported = False
            self._files.close()

    def mark_boundary(self) -> Sample | None:
        """Take a sample at the start or end of a call."""
        self._event_count += 1
        return self.take_sample()

    def take_sample(self) -> Sample | None:
        with self._lock:
            if sys.platform != "linux" or not self._is_supported:  # The first test is for type checkers.
                return None
            start_ns, read_file = time.clock_gettime_ns(_CLOCK_REALTIME_COARSE), self._files.read_file
            self._update_processes()
            descendants = {
                pid: _parse_counters(read_file(f"{pid}/io"))
                for pid, is_own in self._is_own.items()
                if is_own and pid != self._pid
            }
            others = [
                _parse_counters(read_file(f"{pid}/io")) for pid, is_own in self._is_own.items() if is_own is False
            ]
            # A process's counters include its reaped children. The event loop's thread only writes logs and output.
            total, event_loop = read_file("self/io"), read_file(f"self/task/{self._call_thread_id}/io")
            workers = subtract_counters(_parse_counters(total), _parse_counters(event_loop))
            own = _add_counters([*descendants.values(), workers])
            cpu_times = frozenset(read_file(f"{pid}/schedstat") for pid in descendants)
            # A process inside a long system call shows no progress, but is not asleep either.
            states = (_parse_stat(read_file(f"{pid}/stat"))[:1] for pid in descendants)
            self._event_count += any(state in ([b"R"], [b"D"]) for state in states)
            child_page_faults = _parse_stat(read_file("self/stat"))[8]  # Shows a child that lived between two samples.
            key = hash(
                (frozenset(descendants.items()), cpu_times, child_page_faults, own.written_bytes, self._event_count)
            )
            self.samples.append(sample := Sample(start_ns, time.time_ns(), own, _add_counters(others), key))
            return sample

    def find_interval(self, time_ns: int) -> tuple[Sample, Sample] | None:
        """Return the closest samples that certainly precede and follow a file timestamp."""
        first = bisect_left(self.samples, time_ns, key=attrgetter("end_ns")) - 1
        last = bisect_right(self.samples, time_ns, key=attrgetter("start_ns"))
        if not self.samples or not self.samples[0].start_ns <= time_ns <= self.samples[-1].end_ns:
            return None
        return self.samples[max(first, 0)], self.samples[min(last, len(self.samples) - 1)]

    def _start_thread(self) -> None:
        self._stopped = threading.Event()
        threading.Thread(target=self._sample_periodically, args=[self._stopped], daemon=True).start()

    def _sample_periodically(self, stopped: threading.Event) -> None:
        start_time, interval = time.monotonic(), 0.0
        while not stopped.wait(min(interval, MAX_INTERVAL_SECONDS)):
            cpu_time = time.thread_time()
            self.take_sample()
            cost = time.thread_time() - cpu_time
            interval = max(MIN_INTERVAL_SECONDS, cost / CPU_SHARE, (time.monotonic() - start_time) / 100)

    def _update_processes(self) -> None:
        names = {*os.listdir("/proc"), self._pid}
        for pid in self._is_own.keys() - names:
            del self._is_own[pid]
            for filename in "io", "schedstat", "stat":
                self._files.close_file(f"{pid}/{filename}")
        # A session's leader usually has the lowest id, and must be classified before its orphans.
        for name in sorted(names - self._is_own.keys(), key=lambda name: (len(name), name)):
            self._classify_process(name)

    def _classify_process(self, pid: str) -> bool | None:
        if sys.platform == "linux" and pid not in self._is_own:
            self._is_own[pid] = None
            is_readable = pid.isdigit() and os.access(f"/proc/{pid}/io", os.R_OK)
            if is_readable and (fields := _parse_stat(self._files.read_file(f"{pid}/stat", keep_open=False))):
                parent, session, flags = int(fields[1]), int(fields[3]), int(fields[6])
                if not flags & _KERNEL_THREAD_FLAG:
                    is_orphan = session != os.getsid(0) and self._is_own.get(str(session))
                    self._is_own[pid] = bool(is_orphan or (parent and self._classify_process(str(parent))))
        return self._is_own[pid]


def subtract_counters(first: Counters, second: Counters) -> Counters:
    return Counters(*(left - right for left, right in zip(first, second, strict=True)))


def _add_counters(counters: list[Counters]) -> Counters:
    return Counters(*map(sum, zip(*counters, strict=True)))


@lru_cache(maxsize=512)  # Most processes are idle between two samples.
def _parse_counters(content: bytes) -> Counters:
    fields = content.split()
    return Counters(int(fields[1]), int(fields[3]), int(fields[11])) if fields else Counters()


def _parse_stat(content: bytes) -> list[bytes]:
    """Return the fields that follow the command's name."""
    return content.rpartition(b")")[2].split()
