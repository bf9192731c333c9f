"""A task's name belongs to one app."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from sqlalchemy import create_engine

from stoker import ConfigurationError, Stoker
from stoker.client import producer
from tests.support.scene import Scene


@pytest.fixture
def deploy(database_url, monkeypatch):
    """Each app that it gives has the same two tasks."""
    monkeypatch.setattr(producer, "_NAME_CHECK_INTERVAL", -1)
    with ExitStack() as apps:
        yield lambda name, **more: Scene(
            apps.enter_context(closing(Stoker(database_url, name=name, **more)))
        )


def refused(app, owner):
    return pytest.raises(ConfigurationError, match=f"The app {app} .* because the app {owner} ")


def test_a_name_is_taken_until_its_owner_has_no_server_and_no_unfinished_job(deploy):
    shop, blog = deploy("shop"), deploy("blog")
    server = shop.server()
    with refused("blog", "shop"):
        blog.server()
    with refused("blog", "shop"), blog.app.batch("posts") as batch:
        blog.send.using(batch=batch).enqueue()
    assert len(shop.admin.servers()) == 1
    job = shop.send.using(delay=60).enqueue()
    shop.end(server)
    with refused("blog", "shop"):
        blog.server()
    job.cancel()
    blog.server()
    with refused("shop", "blog"):
        shop.send.enqueue()


def test_an_enqueue_takes_the_name_before_any_server_has_started(deploy, database_url):
    shop, blog = deploy("shop"), deploy("blog")
    engine = create_engine(database_url.replace("postgresql://", "postgresql+psycopg://"))
    with engine.begin() as connection:
        job = shop.send.using(session=connection).enqueue()
        if engine.name == "postgresql":
            with refused("blog", "shop"):
                blog.server()
    with refused("blog", "shop"), engine.begin() as connection:
        blog.send.using(session=connection).enqueue()
    engine.dispose()
    job.cancel()
    blog.send.enqueue()


def test_of_two_apps_that_start_at_once_one_is_refused(deploy):
    with ThreadPoolExecutor(2) as pool:
        starts = [pool.submit(each.server) for each in (deploy("shop"), deploy("blog"))]
    assert sum(isinstance(each.exception(), ConfigurationError) for each in starts) == 1


def test_a_server_that_has_died_keeps_no_name(deploy):
    deploy("shop").server(silent_for=60)
    deploy("blog").server()
    with refused("shop", "blog"):
        deploy("shop").server()


def test_other_processes_enqueue_without_a_name_or_without_the_code(deploy):
    web, shop, blog = deploy(None), deploy("shop"), deploy("blog")
    web.send.enqueue()
    shop.server()
    web.send.enqueue()
    blog.app.registry.tasks.clear()
    blog.app.task_named("shop.emails.send").enqueue()
    assert shop.admin.counts()["enqueued"] == 3


@pytest.mark.parametrize("name", ["default", "shop"])
def test_an_app_is_renamed_in_a_rolling_deploy(deploy, name):
    old, new = deploy(name), deploy("store", shares_tasks_with=f" {name.upper()}")
    first = old.server()
    new.server()
    old.end(first)
    old.end(old.server())
    old.send.enqueue()
    deploy("store").server()


@pytest.mark.parametrize("served_by", ["web", "Worker"])
def test_the_check_is_one_read_while_a_server_has_the_task(
    postgres_url, proxy, monkeypatch, served_by
):
    monkeypatch.setattr(producer, "_NAME_CHECK_INTERVAL", -1)
    web = Stoker(proxy.route(postgres_url), name="web", shares_tasks_with="worker")
    with closing(web), closing(Stoker(postgres_url, name=served_by)) as served:
        Scene(served).server()
        send = Scene(web).send
        for _ in range(2):
            proxy.reset_counts()
            send.enqueue()
        assert proxy.round_trips == 2
