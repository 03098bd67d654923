"""A progress bar on standard error, shown only if that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from agent.replay.recording import Progress


@contextmanager
def progress_bar(*, wanted: bool) -> Iterator[Progress]:
    if not (wanted and sys.stderr.isatty()):
        yield lambda _doing, _share: None
        return
    # Rich is imported here, since it takes a tenth of a second that scripts need not wait.
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Checking", total=1)

        def show(doing: str, share: float) -> None:
            if doing != bar.tasks[0].description:
                bar.reset(task, description=doing)
            bar.update(task, completed=share)

        yield show
