"""Drawing the progress bar, with rich."""

from rich import progress
from rich.console import Console


class _Rate(progress.ProgressColumn):
    """rich's own rates are in bytes, or only for work of unknown length."""

    def render(self, task: progress.Task) -> str:
        return f"{task.speed:,.2f} {task.fields['unit']}/s" if task.speed else ""


class Bar(progress.Progress):
    """One line on stderr. `unit` is what is counted; None means that the label says it."""

    def __init__(self, unit: str | None) -> None:
        super().__init__(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            _Rate(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            speed_estimate_period=600,
        )
        self._unit = unit
        self.add_task("", total=None)

    def show(self, label: str, done: int, total: int | None) -> None:
        (task,) = self.tasks
        if total != task.total or done < task.completed:  # a new phase, with its own rate
            self.remove_task(task.id)
            self.add_task("", total=total)
        self.update(self.task_ids[0], description=label, completed=done, unit=self._unit or label)
