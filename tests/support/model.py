"""The rules for a job's states, written plainly, for the stored transitions to be held against."""

from dataclasses import dataclass, field

FINISHED = ("succeeded", "failed", "deleted")


@dataclass
class ModelRecord:
    """A stored step, sleep, signal or fan-out."""

    status: str
    value: object = None
    #: A fan-out's batch, and the children that it was made with.
    batch: int | None = None
    children: tuple[int, ...] = ()
    #: Whether the next maintenance ends this wait for a signal.
    times_out: bool = False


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
    #: By key, in the order in which they were stored. Signals that came early are kept apart.
    records: dict[str, ModelRecord] = field(default_factory=dict)
    early: dict[str, object] = field(default_factory=dict)
    #: The keys of its finished calls and early signals, when its last run was claimed.
    answered: frozenset[str] = frozenset()
    #: Whether that run has stored a call.
    advanced: bool = False
    waits_for: str | None = None
    #: How often an operator has discarded its steps, and how often it has failed for good.
    restarts: int = 0
    final_failures: int = 0

    @property
    def awaits_parents(self):
        return self.state == "awaiting" and not self.waits_for

    def move(self, state):
        self.was = self.state
        self.waits_for = self.waits_for if state == "deleted" else None
        self.state, self.request, self.unneeded = state, None, False
        self.holds_key &= state not in FINISHED

    def claim(self, server, rescues):
        self.move("processing")
        self.run, self.server, self.rescues = self.run + 1, server, rescues
        self.holds_key &= self.until == "finished"
        ended = (key for key, record in self.records.items() if record.status != "waiting")
        self.answered, self.advanced = frozenset([*self.early, *ended]), False

    def reset_attempts(self):
        self.move("enqueued")
        self.failures = self.losses = 0
        self.result, self.later = None, False

    def end(self, how, result=None):
        """The current run has ended. The result of a wait is its key and its length."""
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
        elif how == "waiting":
            self._begin(*result)
        else:
            self.failures += 1
            self.later = how == "retried later"
            self.move({"failed": "failed", "discarded": "deleted"}.get(how, "scheduled"))
            self.was = "failed"
            self.final_failures += how == "discarded"
        self.final_failures += self.state == "failed"

    def signal(self, key, value):
        """Whether it is accepted."""
        record = self.records.get(key)
        if self.state in FINISHED:
            return False
        if record is None:
            return self.early.setdefault(key, value) == value
        if record.status == "waiting":
            record.status, record.value = "done", value
            if (self.state, self.waits_for) == ("awaiting", key):
                self.wake()
        return record.value == value

    def signals(self):
        """The key and the value of each signal that it has accepted."""
        taken = ((key, each.value) for key, each in self.records.items() if "signal:" in key)
        return [*self.early.items(), *((key, value) for key, value in taken if value)]

    def store(self, key, record):
        self.records[key], self.advanced = record, True

    def take_early(self, key):
        if key in self.early:
            self.store(key, ModelRecord("done", self.early.pop(key)))

    def wake(self):
        self.move("enqueued")
        self.later = False

    def discard(self, first):
        """Forget the calls from this one on or, with None, all of them and the early signals."""
        keys = list(self.records)
        self.records = {key: self.records[key] for key in keys[: keys.index(first) if first else 0]}
        self.early = self.early if first else {}
        self.restarts += 1

    def _begin(self, key, seconds):
        kind = key.partition(":")[0]
        is_timed = kind in ("sleep", "snooze")
        self.move("scheduled" if is_timed else "awaiting")
        self.waits_for, self.later, self.losses = key, is_timed and seconds > 0, 0
        self.take_early(key)
        if kind != "snooze" and key not in self.records:
            waiting = ModelRecord("waiting", times_out=seconds == 0)
            self.records[key] = ModelRecord("done") if is_timed else waiting


@dataclass
class Model:
    jobs: dict[int, ModelJob] = field(default_factory=dict)
    #: Each batch's outcome.
    batches: dict[int, str] = field(default_factory=dict)
    #: The job that made each fan-out, by its batch.
    fan_outs: dict[int, int] = field(default_factory=dict)
    #: 'alive', 'silent' or 'gone'.
    servers: dict[int, str] = field(default_factory=dict)
    #: How each parent that retention has removed had ended.
    removed: dict[int, str] = field(default_factory=dict)

    def holder(self, key):
        return next((id for id, job in self.jobs.items() if job.holds_key and job.key == key), None)

    def act(self, action, job_id, state, run, first_step=None):
        """Whether it changes anything."""
        job = self.jobs.get(job_id)
        if job is None or state not in (None, job.state) or run not in (None, job.run):
            return False
        if action == "restore":
            return self._restore(job)
        if job.state == "processing" and first_step:
            return False
        if job.state == "processing" and self.servers[job.server] == "alive":
            is_news, job.request = job.request != action, action
            return is_news
        if action == "delete":
            if is_news := job.state != "deleted":
                job.move("deleted")
            return is_news
        has_succeeded = "succeeded" in (job.state, job.state == "deleted" and job.was)
        if (job.state == "enqueued" and not first_step) or (has_succeeded and state is None):
            return False
        if job.state in FINISHED and job.key:
            if self.holder(job.key):
                return False
            job.holds_key = True
        if job.state in FINISHED and job.batch:
            self.batches[job.batch] = "unfinished"
        job.reset_attempts()
        if has_succeeded or first_step:
            job.discard(first_step)
        for record in job.records.values():
            if record.batch and record.status == "waiting":
                record.status = "requeued"
        return True

    def fan_out(self, job_id, key, batch, children):
        self.jobs[job_id].store(key, ModelRecord("waiting", None, batch, tuple(children)))
        self.batches[batch], self.fan_outs[batch] = "unfinished", job_id
        self.jobs |= {child: ModelJob("enqueued", batch=batch) for child in children}

    def collect(self, job, key):
        """What a run gets that comes back to a fan-out: its results, or why there are none."""
        record = job.records[key]
        children = {id: self.jobs[id] for id in record.children if id in self.jobs}
        if record.status == "requeued":
            record.status = "waiting"
            for child_id, child in children.items():
                if child.state in ("failed", "deleted"):
                    self.act("requeue", child_id, child.state, None)
        if record.status == "waiting":
            if not self._has_ended(record.batch):
                return "waits"
            if len(children) < len(record.children):
                return "refused"
            if any(child.state != "succeeded" for child in children.values()):
                return "child failed"
            record.status, record.value = "done", [int(each.result) for each in children.values()]
            job.store(key, record)
        return record.value

    def wake_if_over(self, job):
        if job.state == "awaiting" and job.waits_for:
            record = job.records[job.waits_for]
            if record.status != "waiting" or (record.batch and self._has_ended(record.batch)):
                job.wake()

    def edit(self, job_id, queue, later):
        job = self.jobs[job_id]
        if job.state not in ("scheduled", "awaiting", "enqueued", later is None and "failed"):
            return
        if later is not None and job.state == "awaiting" and job.waits_for:
            return
        job.queue = queue or job.queue
        if later is not None:
            job.later = later
            if job.state != "awaiting":
                job.state = "scheduled" if later else "enqueued"

    def _restore(self, job):
        was = "processing" if job.request == "delete" else job.state == "deleted" and job.was
        if not was or job.unneeded or (was == "processing" and not job.rescues):
            return False
        if job.request:
            job.request = "requeue"
            return True
        has_started = was == "processing" or job.failures or job.waits_for
        if job.key and was not in FINISHED and (job.until == "finished" or not has_started):
            if self.holder(job.key):
                return False
            job.holds_key = True
        if job.batch and was != "failed":
            self.batches[job.batch] = "unfinished"
        waiting = "scheduled" if job.later else "enqueued"
        waits_for = None if was in FINISHED else job.waits_for
        job.move(was if was in (*FINISHED, "awaiting") else waiting)
        job.waits_for = waits_for
        self.wake_if_over(job)
        return True

    def rescue(self):
        for job in self.jobs.values():
            if job.state == "processing" and self.servers[job.server] == "gone":
                job.losses = 0 if job.advanced and job.request is None else job.losses
                job.end("lost")

    def maintenance(self):
        while any([self._close_batches(), self._release_children()]):
            pass
        for job in self.jobs.values():
            if job.state == "scheduled" and not job.later:
                job.move("enqueued")
            for record in job.records.values():
                if record.status == "waiting" and record.times_out:
                    record.status = "timed_out"
            self.wake_if_over(job)

    def remove(self, state):
        """Retention, for every job in this state that nothing needs."""
        waiting = [job for job in self.jobs.values() if job.state not in ("succeeded", "deleted")]
        read = {batch for batch, id in self.fan_outs.items() if self._may_run(id)}
        for job_id, job in list(self.jobs.items()):
            needed = self.batches.get(job.batch) == "unfinished" or any(
                job_id in child.parents or (job.batch and job.batch == child.parent_batch)
                for child in waiting
            )
            if job.state == state and not needed and job.batch not in read:
                self.removed[job_id] = self._end(job_id)
                del self.jobs[job_id]
        for batch in self.fan_outs.keys() - read - {job.batch for job in self.jobs.values()}:
            del self.batches[batch], self.fan_outs[batch]

    def _may_run(self, job_id):
        return job_id in self.jobs and self.jobs[job_id].state not in ("succeeded", "deleted")

    def _has_ended(self, batch):
        return all(job.state in FINISHED for job in self.jobs.values() if job.batch == batch)

    def _close_batches(self):
        before = dict(self.batches)
        for batch, outcome in before.items():
            states = {job.state for job in self.jobs.values() if job.batch == batch}
            if outcome == "unfinished" and self._has_ended(batch):
                self.batches[batch] = "succeeded" if states <= {"succeeded"} else "failed"
        return self.batches != before

    def _release_children(self):
        changed = False
        for child in [job for job in self.jobs.values() if job.awaits_parents]:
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
        if job.awaits_parents and job.when == "succeeded":
            ends = self._ends(job)
            return "failed" if "failed" in ends and "unfinished" not in ends else "unfinished"
        if job.state == "deleted":
            return "unneeded" if job.unneeded else "failed"
        return job.state if job.state in FINISHED else "unfinished"
