"""The job that the other libraries run, which the scenario chooses. It takes one JSON value."""

import os

from benchmarks.libraries import real_app

IS_EVERYDAY = os.environ.get("BENCHMARK_SCENARIO") == "everyday"

if IS_EVERYDAY:
    # Only this scenario imports pydantic, whose memory would count against a library elsewhere.
    from benchmarks.libraries import orders

    orders.log_to_stderr()

    def argument(number: int) -> str:
        """Pass the model as JSON text, which is the quickest form to decode and validate."""
        return orders.sample(number).model_dump_json()

    def run(order: str) -> dict[str, float]:
        return orders.confirm(orders.Order.model_validate_json(order))

else:
    argument, run = int, real_app.load()


async def _run_at_once(argument: int | str) -> object:
    return run(argument)


run_async = real_app.call_async if os.environ.get(real_app.JOB) == "call_async" else _run_at_once
