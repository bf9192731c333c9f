import re
import subprocess
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from stoker.dashboard import User, create_dashboard
from stoker.storage.schema import queue
from tests.admin.alerts.world import on_both_databases
from tests.support.machine import program

RULES = Path(__file__).parents[3] / "examples" / "prometheus-rules.yml"


@pytest.fixture
def scrape(world, database_url):
    dashboard = create_dashboard(database_url, authorize=lambda _: User("prometheus", "viewer"))
    with TestClient(dashboard) as client:
        yield lambda: client.get("/metrics").text


def series(text):
    return {
        (sample.name.removeprefix("stoker_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def promtool(*arguments, **options):
    command = [program("promtool", "prometheus"), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@on_both_databases
def test_metrics_tell_of_queues_outcomes_durations_and_servers(world, scrape):
    world.end(world.start(3), seconds=0.5)
    world.end(world.start(1), seconds=30)
    world.fail(2, retry_in=600)
    world.start(5)
    world.silence(world.server)
    world.start_server("web-2", queues="default", workers=7)
    waiting = world.charge.using(queue='a "b"\\').enqueue()
    world.age(queue.jobs, waiting.id, 500, "due_at")
    found = series(scrape())
    expected = {
        ("jobs", "succeeded"): 4,
        ("jobs", "failed"): 0,
        ("retrying_jobs",): 2,
        ("possibly_aborted_jobs",): 5,
        ("queue_depth", 'a "b"\\'): 1,
        ("queue_servers", 'a "b"\\'): 0,
        ("queue_servers", "default"): 1,
        ("servers", "alive"): 1,
        ("servers", "silent"): 1,
        ("workers",): 7,
        ("attempts_total", "succeeded", "default", "charge"): 4,
        ("attempts_total", "failed", "default", "charge"): 2,
        ("run_duration_seconds_bucket", "0.25", "default", "charge"): 0,
        ("run_duration_seconds_bucket", "1.0", "default", "charge"): 3,
        ("run_duration_seconds_bucket", "64.0", "default", "charge"): 4,
        ("run_duration_seconds_sum", "default", "charge"): 31.5,
        ("wait_duration_seconds_count", "default", "charge"): 6,
    }
    assert {key: found.get(key) for key in expected} == pytest.approx(expected, abs=0.001)
    assert 500 <= found["queue_oldest_age_seconds", 'a "b"\\'] < 620


@on_both_databases
def test_series_return_to_their_baseline_after_fifty_servers_come_and_go(world, scrape):
    baseline = series(scrape())
    visitors = [world.start_server(f"pod-{n}", queues=f"own-{n}") for n in range(50)]
    assert series(scrape())["servers", "alive"] == 51
    for server in visitors[:25]:
        world.stop_server(server)
    for server in visitors[25:]:
        world.declare_dead(server)
    after = series(scrape())
    assert after.keys() == baseline.keys()
    assert (after["servers", "alive"], after["workers",]) == (1, baseline["workers",])
    assert world.app.admin.headline().live_servers == 1


def test_promtool_accepts_the_metrics_and_the_rules_name_only_real_ones(world, scrape):
    world.end(world.start())
    world.charge.enqueue()
    text = scrape()
    promtool("check", "metrics", input=text)
    promtool("check", "rules", RULES)
    assert set(re.findall(r"stoker_(\w+)", RULES.read_text())) <= {key[0] for key in series(text)}
