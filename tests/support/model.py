"""The rules for a job's states, written plainly, for the stored transitions to be held against."""

from dataclasses import dataclass, field

FINISHED = ("succeeded", "failed", "deleted")


@dataclass
class ModelJob:
    state: str
    key: str | None = None
    until: str | None = None
    batch: int | None = None
    parents: tuple[int, ...] = ()
    parent_batch: int | None = None
    when: str = "succeeded"
    #: Whether its due time is an hour away.
    later: bool = False
    holds_key: bool = False
    unneeded: bool = False
    run: int = 0
    server: int | None = None
    rescues: int = 0
    failures: int = 0
    losses: int = 0
    request: str | None = None
    result: str | None = None
    #: The state that Restore goes by, if it is deleted.
    was: str | None = None
    queue: str = "default"

    def move(self, state):
        self.was = self.state
        self.state, self.request, self.unneeded = state, None, False
        self.holds_key &= state not in FINISHED

    def claim(self, server, rescues):
        self.move("processing")
        self.run, self.server, self.rescues = self.run + 1, server, rescues
        self.holds_key &= self.until == "finished"

    def reset_attempts(self):
        self.move("enqueued")
        self.failures = self.losses = 0
        self.result, self.later = None, False

    def end(self, how, result=None):
        """The current run has ended."""
        if self.request == "delete":
            self.move("deleted")
            if how == "succeeded":
                self.was, self.result = "succeeded", result
        elif how == "succeeded":
            self.move("succeeded")
            self.result = result
        elif self.request == "requeue":
            self.reset_attempts()
        elif how == "lost":
            self.losses += 1
            self.move("failed" if self.losses > self.rescues else "enqueued")
        elif how in ("released", "evicted"):
            self.move("enqueued" if self.rescues else "failed")
        elif how == "unstarted":
            self.move("enqueued")
        else:
            self.failures += 1
            self.later = how == "retried later"
            self.move({"failed": "failed", "discarded": "deleted"}.get(how, "scheduled"))
            self.was = "failed"


@dataclass
class Model:
    jobs: dict[int, ModelJob] = field(default_factory=dict)
    #: Each batch's outcome.
    batches: dict[int, str] = field(default_factory=dict)
    #: 'alive', 'silent' or 'gone'.
    servers: dict[int, str] = field(default_factory=dict)
    #: How each parent that retention has removed had ended.
    removed: dict[int, str] = field(default_factory=dict)

    def holder(self, key):
        return next((id for id, job in self.jobs.items() if job.holds_key and job.key == key), None)

    def act(self, action, job_id, state, run):
        """Whether it changes anything."""
        job = self.jobs.get(job_id)
        if job is None or state not in (None, job.state) or run not in (None, job.run):
            return False
        if action == "restore":
            return self._restore(job)
        if job.state == "processing" and self.servers[job.server] == "alive":
            is_news, job.request = job.request != action, action
            return is_news
        if action == "delete":
            if is_news := job.state != "deleted":
                job.move("deleted")
            return is_news
        has_succeeded = "succeeded" in (job.state, job.state == "deleted" and job.was)
        if job.state == "enqueued" or (has_succeeded and state is None):
            return False
        if job.state in FINISHED and job.key:
            if self.holder(job.key):
                return False
            job.holds_key = True
        if job.state in FINISHED and job.batch:
            self.batches[job.batch] = "unfinished"
        job.reset_attempts()
        return True

    def edit(self, job_id, queue, later):
        job = self.jobs[job_id]
        if job.state not in ("scheduled", "awaiting", "enqueued", later is None and "failed"):
            return
        job.queue = queue or job.queue
        if later is not None:
            job.later = later
            if job.state != "awaiting":
                job.move("scheduled" if later else "enqueued")

    def _restore(self, job):
        was = "processing" if job.request == "delete" else job.state == "deleted" and job.was
        if not was or job.unneeded or (was == "processing" and not job.rescues):
            return False
        if job.request:
            job.request = "requeue"
            return True
        has_started = was == "processing" or job.failures
        if job.key and was not in FINISHED and (job.until == "finished" or not has_started):
            if self.holder(job.key):
                return False
            job.holds_key = True
        if job.batch and was != "failed":
            self.batches[job.batch] = "unfinished"
        waiting = "scheduled" if job.later else "enqueued"
        job.move(was if was in (*FINISHED, "awaiting") else waiting)
        return True

    def rescue(self):
        for job in self.jobs.values():
            if job.state == "processing" and self.servers[job.server] == "gone":
                job.end("lost")

    def maintenance(self):
        while any([self._close_batches(), self._release_children()]):
            pass
        for job in self.jobs.values():
            if job.state == "scheduled" and not job.later:
                job.move("enqueued")

    def remove(self, state):
        """Retention, for every job in this state that nothing needs."""
        waiting = [job for job in self.jobs.values() if job.state not in ("succeeded", "deleted")]
        for job_id, job in list(self.jobs.items()):
            needed = self.batches.get(job.batch) == "unfinished" or any(
                job_id in child.parents or (job.batch and job.batch == child.parent_batch)
                for child in waiting
            )
            if job.state == state and not needed:
                self.removed[job_id] = self._end(job_id)
                del self.jobs[job_id]

    def _close_batches(self):
        before = dict(self.batches)
        for batch, outcome in before.items():
            states = {job.state for job in self.jobs.values() if job.batch == batch}
            if outcome == "unfinished" and states <= set(FINISHED):
                self.batches[batch] = "succeeded" if states <= {"succeeded"} else "failed"
        return self.batches != before

    def _release_children(self):
        changed = False
        for child in [job for job in self.jobs.values() if job.state == "awaiting"]:
            ends = self._ends(child)
            let_down = child.when == "succeeded" and "failed" in ends
            child.holds_key &= not let_down
            if let_down or "unfinished" in ends:
                continue
            child.move("scheduled" if child.later else "enqueued")
            if child.when not in (*ends, "finished"):
                child.move("deleted")
                child.unneeded = True
            changed = True
        return changed

    def _ends(self, child):
        ends = {self.removed.get(id) or self._end(id) for id in child.parents}
        return ends | ({self.batches[child.parent_batch]} if child.parent_batch else set())

    def _end(self, job_id):
        """What the job counts as to its children."""
        job = self.jobs[job_id]
        if job.state == "awaiting" and job.when == "succeeded":
            ends = self._ends(job)
            return "failed" if "failed" in ends and "unfinished" not in ends else "unfinished"
        if job.state == "deleted":
            return "unneeded" if job.unneeded else "failed"
        return job.state if job.state in FINISHED else "unfinished"
