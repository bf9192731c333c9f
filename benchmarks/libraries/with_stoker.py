import os

from benchmarks.libraries import orders, real_app
from stoker import Stoker

app = Stoker(os.environ["BENCHMARK_STORE"])
work = real_app.load()


def plain(number: int) -> None:
    work(number)


async def awaited(number: int) -> None:
    work(number)


async def confirm(order: orders.Order) -> dict[str, float]:
    return orders.confirm(order)


_PLAIN, _ASYNC = (orders.confirm, confirm) if orders.IS_CHOSEN else (plain, awaited)
if os.environ.get(real_app.JOB) == "call_async":
    _ASYNC = real_app.call_async
_LIMIT = 8 if os.environ.get("BENCHMARK_SCENARIO") == "concurrency" else None
_OPTIONS = {"threaded": True} if os.environ.get("BENCHMARK_THREADED") else {}
if real_app.JOB in os.environ:
    _OPTIONS |= {"timeout": real_app.timeout(), "retries": 0}
job = app.task(
    _ASYNC if os.environ.get("BENCHMARK_ASYNC") else _PLAIN,
    name="job",
    concurrency=_LIMIT,
    **_OPTIONS,
)


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        job.enqueue(orders.sample(number) if orders.IS_CHOSEN else number)


def enqueue_many(numbers: range) -> None:
    if orders.IS_CHOSEN:
        job.enqueue_many([{"order": orders.sample(number)} for number in numbers])
    else:
        job.enqueue_many([{"number": number} for number in numbers])


def is_empty() -> bool:
    counts = app.admin.counts()
    return counts["succeeded"] == sum(counts.values())


def results() -> int:
    # A job's log line is stored after its result.
    return _count("stoker_logs")


def verify(count: int) -> None:
    """Check that each everyday job has its own result and its own log line."""
    recorded = _count("""
        stoker_jobs JOIN stoker_logs ON job_id = id
        WHERE message LIKE 'Confirmed order ' || (CAST(result AS json) ->> 'order') || ' of %'
    """)
    if recorded != count:
        raise RuntimeError(f"{recorded} of {count} jobs have their result and log line stored.")


def _count(rows: str) -> int:
    # Workers import this module too, and a real app would not load SQLAlchemy for it.
    from sqlalchemy import text

    with app.database.read() as tx:
        return tx.execute(text(f"SELECT count(*) FROM {rows}")).scalar_one()
