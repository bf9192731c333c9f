"""Enqueues jobs one by one across a network, with Stoker and with other queues."""

from contextlib import ExitStack

from benchmarks.harness import job_times
from benchmarks.harness.backends import fresh_job_times
from benchmarks.harness.processes import running
from benchmarks.harness.relay import delayed
from benchmarks.harness.report import Table
from benchmarks.harness.runner import Runner, matches
from benchmarks.harness.trials import ask, in_turns, install_libraries, start_producer
from benchmarks.libraries.contenders import ACROSS_A_NETWORK, Contender
from benchmarks.libraries.producer import WARM_UP

SCENARIOS = ["one-by-one"]
_STEPS = {"single": "Enqueues per second", "latency": "Start latency p50, ms"}
_NOTE = "Everyday jobs. Both the caller and the workers reach the store through the relay."


def run(runner: Runner) -> None:
    if "postgres" not in runner.databases or not runner.chosen(SCENARIOS):
        return
    chosen = [each for each in ACROSS_A_NETWORK if matches(each.name, runner.contenders)]
    contenders = install_libraries(runner, chosen)
    delay = runner.sizes.usual_delay
    for round_number in range(runner.sizes.production_rounds):
        for contender in in_turns(contenders, round_number):
            with runner.reporting_failure(_label(contender, delay, "trial")):
                _trial(runner, contender, delay)
    rows = [
        [each.title, each.variant or "default"]
        + [runner.median(_label(each, delay, step)) for step in _STEPS]
        for each in contenders
    ]
    columns = ["Queue", "Setup", *_STEPS.values()]
    runner.report.show(Table(f"One job at a time, {delay:g} ms away", columns, rows, _NOTE))


def _trial(runner: Runner, contender: Contender, delay: float) -> None:
    samples = max(runner.sizes.scaled(30), 5)
    with (
        runner.backends.fresh(contender.backend) as url,
        delayed(url, delay) as route,
        fresh_job_times(samples + WARM_UP) as times,
    ):
        env = {
            "BENCHMARK_SCENARIO": "everyday",
            "BENCHMARK_STORE": route.url,
            job_times.PATH_VARIABLE: str(times.path),
            **contender.env,
        }
        with start_producer(contender, env) as producer:
            ask(producer, [], "prepare", 0)
            with ExitStack() as stack:
                commands = map(contender.command, range(contender.processes))
                workers = [stack.enter_context(running(each, env)) for each in commands]
                latency = ask(producer, workers, "latency", samples)
            rate = ask(producer, [], "single", 2 * samples)
    runner.record(_label(contender, delay, "latency"), latency)
    runner.record(_label(contender, delay, "single"), rate)


def _label(contender: Contender, delay: float, step: str) -> str:
    return f"one-by-one at {delay:g} ms, {contender.name}: {step}"
