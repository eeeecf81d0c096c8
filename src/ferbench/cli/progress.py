"""A Snakemake logger plugin that shows one progress bar per stage, and no per-job output.

The published plugins, including `rich`, print several lines per job.
"""

import time
from collections import Counter
from logging import WARNING, LogRecord

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from ferbench.pipeline.wiring import Jobs

_STAGES = {
    "Fetching": "fetch_face_models fetch_london download",
    "Drawing the demo": "draw_demo",
    "Aligning": "train_cascade survey align align_as_published find_landmarks align_thermal "
    "gather_alignment",
    "Describing": "describe fill_store",
    "Training": "audit split train pool take_predictions train_whole",
    "Reporting": "score score_taken list_samples summarise write_report write_papers",
}
_STAGE_BY_RULE = {rule: stage for stage, rules in _STAGES.items() for rule in rules.split()}
_SECONDS_BETWEEN_LINES = 60


class LogHandler(LogHandlerBase):
    """Shows progress bars on a terminal, and periodic progress lines otherwise."""

    writes_to_stream = True
    writes_to_file = has_filter = has_formatter = needs_rulegraph = False

    def __post_init__(self) -> None:
        self._console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False)
        columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        self._bars = Progress(*columns, console=self._console)
        self._tasks: dict[str, TaskID] = {}
        self._rules: dict[int, str] = {}
        self._finished_counts, self._failure_counts = Counter[str](), Counter[str]()
        self._is_executing = self._has_recounted = False
        self._last_line_time = time.monotonic()

    def emit(self, record: LogRecord) -> None:
        fields = vars(record)
        match fields.get("event"):
            case LogEvent.WORKFLOW_STARTED:
                self._is_executing = True
            case LogEvent.RUN_INFO:
                self._update_totals(fields["stats"])
            case LogEvent.JOB_INFO:
                self._start_job(fields["jobid"], fields["rule_name"])
            case LogEvent.JOB_FINISHED:
                self._finish_job(_STAGE_BY_RULE.get(self._rules.get(fields["job_id"], ""), ""))
            case LogEvent.JOB_ERROR:
                self._failure_counts[fields["rule_name"]] += 1
                if self._failure_counts[fields["rule_name"]] == 1:
                    self._console.print(
                        f"A job of {fields['rule_name']} failed: {fields['log'][0]}"
                    )
            case _ if self._should_print(record):
                self._console.print(self.format(record))

    def _should_print(self, record: LogRecord) -> bool:
        """Filter out noise, such as a failed job's repeated messages with its full command."""
        text = record.getMessage()
        if not self._is_executing:
            return not text.startswith(("Config file ", "Assuming "))
        is_job_message = (
            self._failure_counts or "CalledProcessError" in text or text.startswith("Restored")
        )
        return text.startswith("Nothing to be done") or (
            record.levelno >= WARNING and not is_job_message
        )

    def _update_totals(self, job_counts: dict[str, int]) -> None:
        """Set each stage's total from ``job_counts``, the number of pending jobs by rule."""
        for stage, stage_rules in _STAGES.items():
            if total := sum(job_counts.get(rule, 0) for rule in stage_rules.split()):
                if stage not in self._tasks:
                    self._tasks[stage] = self._bars.add_task(stage, start=False)
                self._bars.update(self._tasks[stage], total=total + self._finished_counts[stage])
        if self._console.is_terminal:
            self._bars.start()

    def _start_job(self, jobid: int, rule: str) -> None:
        self._rules[jobid] = rule
        jobs, stage = Jobs.latest, _STAGE_BY_RULE.get(rule, "")
        # Snakemake does not count the jobs that it finds after a checkpoint.
        if jobs and jobs.study.awaited and not self._has_recounted and stage in [*_STAGES][2:]:
            pending_jobs = (
                job for job in [*jobs.asked.values()] if not job.is_current(check_files=False)
            )
            self._update_totals(Counter(job.rule for job in pending_jobs))
            self._has_recounted = True
        if stage in self._tasks:
            self._bars.start_task(self._tasks[stage])

    def _finish_job(self, stage: str) -> None:
        if stage not in self._tasks:
            return
        self._finished_counts[stage] += 1
        task = self._bars.tasks[self._tasks[stage]]
        self._bars.update(
            task.id, advance=1, total=max(task.total or 0, self._finished_counts[stage])
        )
        is_line_due = time.monotonic() - self._last_line_time > _SECONDS_BETWEEN_LINES
        if not self._console.is_terminal and (task.completed == task.total or is_line_due):
            self._console.print(f"{stage}: {task.completed:.0f} of {task.total:.0f} jobs")
            self._last_line_time = time.monotonic()

    def close(self) -> None:
        if self._bars.live.is_started:
            self._bars.stop()
        super().close()
