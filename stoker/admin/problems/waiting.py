"""Jobs and schedules that wait for something that will not come by itself."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from stoker.admin.diagnosis import deadlocks, enqueued, job_waits, links
from stoker.admin.diagnosis import jobs as diagnosis
from stoker.admin.problems.common import MAX_PER_KIND, problem_of
from stoker.admin.search import names
from stoker.admin.search.terms import MAX_TERMS
from stoker.admin.snapshot import Snapshot, by_listing, jobs_by
from stoker.admin.views.jobs import Listing
from stoker.admin.views.problems import Problem, Trouble
from stoker.storage.maintenance import schedules
from stoker.storage.maintenance.stored_rules import is_hidden
from stoker.storage.queries import job_rows, summaries
from stoker.values.states import UNFINISHED, State
from stoker.values.text import plural
from stoker.values.times import humanise

_SKIPS_IN_A_ROW = 3
_AWAITING_CHECKED = 500
_LINKED = 3


def unserved_jobs(snapshot: Snapshot) -> Iterator[Problem]:
    counts = snapshot.counts
    if not snapshot.alive:
        stalled = sum(count.jobs for count in counts if count.state in UNFINISHED)
        if stalled or summaries.schedules_in_use(snapshot.tx, "", None, 1):
            found = enqueued.no_server(snapshot)
            totals = by_listing(counts)
            lists = sorted(map(Listing, UNFINISHED), key=list(Listing).index)
            related = [link for each in lists for link in links.counted(totals[each], each)]
            related = related or [links.search("Enqueued jobs", Listing.ENQUEUED)]
            yield problem_of(
                Trouble.NO_SERVER, "", found.sentence, found.remedy, *related, jobs=stalled
            )
        return
    sizes: Counter[tuple[Trouble, str]] = Counter()
    causes, parts = {}, defaultdict(list)
    for count in sorted(counts):
        if count.state == State.ENQUEUED and (why := enqueued.unserved(snapshot, *count[1:3])):
            kind = Trouble(why.code)
            subject = (kind, count.queue if kind == Trouble.UNSERVED_QUEUE else count.task)
            sizes[subject] += count.jobs
            causes[subject] = why
            parts[subject].append(count)
    enqueued_by = {by: jobs_by(counts, by, State.ENQUEUED) for by in ("queue", "task")}
    for (kind, name), jobs in sizes.most_common(MAX_PER_KIND):
        why = causes[kind, name]
        by, other = ("queue", "task") if kind == Trouble.UNSERVED_QUEUE else ("task", "queue")
        which: dict[str, object] = {by: name}
        label = f"{plural(jobs, 'job')} waiting"
        # Its other jobs can run, or wait for another reason.
        if jobs < (total := enqueued_by[by][name]):
            narrower = sorted({getattr(count, other) for count in parts[kind, name]})
            if len(narrower) < MAX_TERMS:
                which[other] = narrower
            else:
                label = f"All its {plural(total, 'enqueued job')}"
        link = links.search(label, Listing.ENQUEUED, **which)
        yield problem_of(kind, name, why.sentence, why.remedy, link, *why.links, jobs=jobs)


def deadlock(snapshot: Snapshot) -> Iterator[Problem]:
    if not any(count.state == State.PROCESSING for count in snapshot.counts):
        return
    if stuck := deadlocks.deadlocked(snapshot, deadlocks.waiters(snapshot)):
        parents = [each.job.id for each in stuck]
        children = sorted({job_id for each in stuck for job_id in each.waits_for})
        holds = (
            "hold workers and are in wait()" if parents[1:] else "holds a worker and is in wait()"
        )
        yield problem_of(
            Trouble.DEADLOCK,
            "",
            f"There is a deadlock: {job_waits.named(parents)} {holds} for "
            f"{job_waits.named(children)}, which cannot finish while that lasts.",
            job_waits.USE_FAN_OUT,
            *map(links.job, dict.fromkeys([*parents[:_LINKED], *children[:_LINKED]])),
            jobs=len({*parents, *children}),
        )


def late_or_skipping_schedules(snapshot: Snapshot) -> Iterator[Problem]:
    late = snapshot.now - diagnosis.LATE_AFTER
    for each in summaries.late_or_skipping_schedules(
        snapshot.tx, late, _SKIPS_IN_A_ROW, MAX_PER_KIND
    ):
        name, link = each.spec.name, links.schedule(each.id, each.spec.name)
        if each.next_at is not None and each.next_at < late:
            sentence = f"The schedule {name} is {humanise(snapshot.now - each.next_at)} late."
            remedy = (
                f"Only a live server of the app {each.app} fires it. Check that one is running."
            )
            if is_hidden(each.spec.recurrence):
                remedy += " A server of Stoker 0.1.0 cannot read its rule."
            yield problem_of(
                Trouble.LATE_SCHEDULE, each.id, sentence, remedy, link, since=each.next_at
            )
        elif each.next_at is not None and each.waits_for_clock(snapshot.now):
            yield problem_of(
                Trouble.LATE_SCHEDULE,
                each.id,
                f"The schedule {name} is waiting, because the database's clock was set back.",
                f"It goes on in {humanise(each.next_at - snapshot.now)}, so that no due time fires "
                "twice. To go on at once, pause and resume it.",
                link,
            )
        else:
            yield problem_of(
                Trouble.SKIPPING_SCHEDULE,
                each.id,
                f"The schedule {name} was skipped {plural(each.skips_in_a_row, 'time')} in a row.",
                "Its last job has not finished. See why, or let its runs overlap.",
                link,
                *map(links.job, filter(None, [each.last_job_id])),
                since=each.last_fired_at,
            )


def ambiguous_schedules(snapshot: Snapshot) -> Iterator[Problem]:
    for each in schedules.ambiguous(snapshot.tx, MAX_PER_KIND):
        if found := each.spec.recurrence.ambiguity(snapshot.now):
            where = "Change it in the code." if each.in_code else "Edit the schedule."
            yield problem_of(
                Trouble.AMBIGUOUS_SCHEDULE,
                each.id,
                f"The schedule {each.spec.name} may not fire when it was meant to: {found.problem}",
                " ".join([*found.choices, where, found.meanwhile]),
                links.schedule(each.id, each.spec.name),
            )


def blocked_continuations(snapshot: Snapshot) -> Iterator[Problem]:
    """Continuations whose parent failed. They wait longest, so only the oldest are checked."""
    awaiting = sum(count.jobs for count in snapshot.counts if count.state == State.AWAITING)
    if not awaiting:
        return
    blockers = job_rows.blockers(
        snapshot.tx, summaries.with_failed_parent(snapshot.tx, _AWAITING_CHECKED)
    )
    if stuck := [each for each, parents in blockers.items() if diagnosis.failed_parent(parents)]:
        shown = stuck[:MAX_TERMS]
        label = f"{'' if shown == stuck else 'The first '}{plural(len(shown), 'blocked job')}"
        at_least = "At least " if awaiting > _AWAITING_CHECKED else ""
        yield problem_of(
            Trouble.PARENT_FAILED,
            "",
            f"{at_least}{plural(len(stuck), 'job')} cannot start, as a parent did not succeed.",
            "Requeue the parents, or requeue or delete what waits for them.",
            links.search(label, Listing.AWAITING, id=shown),
            *links.counted(awaiting if awaiting > len(shown) else 0, Listing.AWAITING),
            jobs=len(stuck),
        )


def pauses(snapshot: Snapshot) -> Iterator[Problem]:
    for (kind, name), pause in sorted(snapshot.pauses.items()):
        jobs = jobs_by(snapshot.counts, kind, State.ENQUEUED)[name]
        why = enqueued.paused(snapshot, pause)
        sentence = f"{why.sentence} It has {plural(jobs, 'job')} waiting."
        if kind == "queue" and (warning := names.unused_queue_warning(snapshot, name)):
            sentence = f"{why.sentence} {warning}"
        trouble = Trouble(f"paused_{kind}")
        related = [*why.links, *links.counted(jobs, Listing.ENQUEUED, **{kind: name})]
        yield problem_of(trouble, name, sentence, why.remedy, *related, jobs=jobs, since=pause.at)
