"""Drawing the progress bar, with rich."""

import threading
from collections.abc import Callable

from rich import progress
from rich.console import Console


class _Rate(progress.ProgressColumn):
    """rich's own rates are in bytes, or only for work of unknown length."""

    def render(self, task: progress.Task) -> str:
        return f"{task.speed:,.2f} {task.fields['unit']}/s" if task.speed else ""


def draw_bar(
    state: Callable[[], tuple[str, int, int | None]], unit: str | None, ended: threading.Event
) -> None:
    """Show the label, the count and the total that `state` gives, until `ended` is set."""
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        _Rate(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        auto_refresh=False,
        speed_estimate_period=600,
    ) as bar:
        bar.add_task("", total=None)
        is_last = False
        while not is_last:
            is_last = ended.wait(0.1)
            (label, done, total), (task,) = state(), bar.tasks
            if total != task.total or done < task.completed:  # a new phase, with its own rate
                bar.remove_task(task.id)
                bar.add_task("", total=total)
            bar.update(bar.task_ids[0], description=label, completed=done, unit=unit or label)
            bar.refresh()
