"""Show a progress bar during training."""

import contextlib
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from qc_keras.callbacks import Display


@contextlib.contextmanager
def open_progress_bar() -> Iterator[Display]:
    """Yield a callback for `fit`. It draws on standard error, and only if that is a terminal."""
    console = Console(stderr=True)
    with Progress(
        SpinnerColumn(),
        TextColumn("{task.description}"),
        BarColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as progress:
        yield _ProgressBarCallback(progress)


class _ProgressBarCallback(Display):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress = progress
        self._task_id = progress.add_task("Preparing and tuning", total=None)

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        self._epoch = epoch
        epoch_count = self.params["epochs"]
        description = f"Epoch {epoch + 1}/{epoch_count}"
        self._progress.update(
            self._task_id, description=description, total=epoch_count, completed=epoch
        )

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        epoch_fraction = batch / (self.params["steps"] or batch + 1)
        self._progress.update(self._task_id, completed=self._epoch + epoch_fraction)
