"""Progress bars on stderr, disabled unless it is a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

ProgressCallback = Callable[[int, int], None]


@contextmanager
def open_progress_bars() -> Iterator[Callable[[str], ProgressCallback]]:
    """Yield a factory of progress bars. Each bar is hidden until its first `(done, total)` update."""
    console = Console(stderr=True)
    columns = (
        "{task.description:<12}",
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:

        def create_bar(title: str) -> ProgressCallback:
            task = progress.add_task(title, visible=False)
            return lambda done, total: progress.update(task, completed=done, total=total, visible=True)

        yield create_bar
