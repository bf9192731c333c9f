"""Links from a diagnosis or a problem to what it names."""

from stoker.admin.search.parser import build_query
from stoker.admin.views.jobs import Link, Listing
from stoker.values.servers import ServerRecord
from stoker.values.text import plural

#: A diagnosis has at most this many links of one kind.
MOST = 5


def job(job_id: int) -> Link:
    return Link("job", str(job_id), f"Job {job_id}")


def batch(batch_id: int) -> Link:
    return Link("batch", str(batch_id), f"Batch {batch_id}")


def queue(name: str) -> Link:
    return Link("queue", name, f"Queue {name}")


def task(name: str) -> Link:
    return Link("task", name, f"Task {name}")


def server(record: ServerRecord) -> Link:
    return Link("server", str(record.id), f"Server {record.name}")


def schedule(schedule_id: int, name: str) -> Link:
    return Link("schedule", str(schedule_id), f"Schedule {name}")


def search(label: str, listing: Listing, **qualifiers: object) -> Link:
    """A list of values finds the jobs that have any of them."""
    terms = (
        build_query(**{name: value})
        for name, given in qualifiers.items()
        for value in (given if isinstance(given, list) else [given])
    )
    return Link("search", " ".join(terms), label, listing)


def counted(jobs: int, listing: Listing, **qualifiers: object) -> list[Link]:
    """A link that says how many jobs its list has, or none if the list is empty."""
    what = "waiting to retry" if listing == Listing.RETRIES else listing
    return [search(f"{plural(jobs, 'job')} {what}", listing, **qualifiers)] if jobs else []
