"""Cases for Django's own test runner."""

import pickle
from datetime import UTC, datetime, timedelta
from unittest import mock

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, models, transaction
from django.test import TestCase, override_settings
from shop import tasks
from shop.api import PACKAGE, api, exceptions, signals, task

from stoker import ConfigurationError, JobFailed, ResultNotStored, current_job
from stoker.django import Backend, app, stoker_task, task_options
from stoker.django.backend import results
from stoker.testing import isolated


class Size(models.TextChoices):
    BIG = "big"


def plain():
    pass


class Cases(TestCase):
    def setUp(self):
        self.jobs = self.enterContext(isolated(app))

    def ran(self, result):
        self.jobs.run()
        result.refresh()
        return result

    def listen(self, describe):
        heard = []

        def receiver(signal, task_result, **_):
            heard.append(describe(task_result))

        for signal in (signals.task_enqueued, signals.task_started, signals.task_finished):
            signal.connect(receiver, sender=Backend, weak=False)
            self.addCleanup(signal.disconnect, receiver, sender=Backend)
        return heard

    def test_a_result_follows_its_job(self):
        result = tasks.add.enqueue(2, b=3)
        assert type(result) is api.TaskResult
        assert [call.kwargs for call in self.jobs.enqueued(tasks.add)] == [{"a": 2, "b": 3}]
        stored = tasks.add.get_result(result.id)
        assert (stored.status, stored.attempts, stored.started_at) == ("READY", 0, None)
        assert (stored.task, stored.args, stored.kwargs) == (tasks.add, [2], {"b": 3})
        assert self.ran(result).return_value == 5
        assert (result.status, result.attempts, result.errors) == ("SUCCESSFUL", 1, [])
        assert result.started_at == result.last_attempted_at <= result.finished_at

    def test_a_job_enqueues_in_a_step_and_fans_out_with_any_kind_of_options(self):
        own = stoker_task(tasks.add)
        kinds = tasks.add.using(priority=4), own.using(priority=3), app.task_named(own.name)

        @app.task(name="parent")
        def parent():
            job = current_job()
            first = job.step("first", tasks.add.enqueue, 10)
            sums = [job.fan_out(str(n), kind, [{"a": n}]) for n, kind in enumerate(kinds)]
            return first.wait(), sums

        job, ran = parent.enqueue(), self.jobs.run()
        assert job.wait() == [11, [[1], [2], [3]]]
        assert [app.admin.job(each.id).priority for each in ran if each != job] == [4, 0, 3, 0]

    def test_arguments_are_json_whatever_the_annotations_say(self):
        call = ("soon", (1, b"two"), Size.BIG, {1: 2.5})
        result = self.ran(tasks.echo.enqueue(*call, more="7"))
        rest = [[1, "two"], "big", {"1": 2.5}]
        assert result.return_value == ["soon", rest, {"more": "7"}]
        stored = tasks.echo.get_result(result.id)
        assert (stored.args, stored.kwargs) == (["soon", *rest], {"more": "7"})
        assert stored.task == tasks.echo
        assert self.ran(tasks.count.enqueue("acme")).return_value == "db-acme"

    def test_a_bad_call_is_refused_by_name(self):
        with self.assertRaisesRegex(TypeError, "cannot take b.*Unsupported type.*datetime"):
            tasks.add.enqueue(1, b=datetime.now(UTC))
        with self.assertRaisesMessage(TypeError, "has no parameter 'c'"):
            tasks.add.enqueue(1, c=2)
        assert self.jobs.enqueued() == []

    def test_results_are_json_too(self):
        assert self.ran(tasks.give.enqueue("date")).errors[0].exception_class is TypeError
        result = self.ran(tasks.give.enqueue("much"))
        assert result.status == "SUCCESSFUL"
        with self.assertRaises(ResultNotStored):
            len(result.return_value)

    def test_using_defers_and_orders(self):
        at = datetime.now(UTC) + timedelta(hours=1)
        later = tasks.add.using(run_after=at, priority=-3, queue_name="Mail")
        result = later.enqueue(1)
        low, high = tasks.add.enqueue(1), tasks.add.using(priority=100).enqueue(1)
        assert [str(job.id) for job in self.jobs.run()] == [high.id, low.id]
        assert self.ran(result).status == "READY"
        assert tasks.add.get_result(result.id).task == later
        self.jobs.run(advance="1h")
        assert self.ran(result).return_value == 2

    @override_settings(USE_TZ=False, TIME_ZONE="Asia/Tokyo")
    def test_times_are_local_without_use_tz(self):
        at = datetime.now() + timedelta(hours=1)
        result = tasks.add.using(run_after=at).enqueue(1)
        assert self.jobs.enqueued()[0].due_at == at.astimezone(UTC)
        assert tasks.add.get_result(result.id).task.run_after == at

    def test_a_task_fails_at_its_first_error_and_hides_its_secrets(self):
        result = self.ran(tasks.charge.enqueue("hunter2-secret"))
        [error] = result.errors
        assert (result.status, result.attempts) == ("FAILED", 1)
        assert error.exception_class is tasks.Declined
        assert "No money" in error.traceback
        assert "hunter2" not in error.traceback + str(app.admin.job(int(result.id)))
        assert tasks.charge.get_result(result.id).args == ["hunter2-secret"]
        app.admin.requeue([int(result.id)])
        result.refresh()
        assert (result.status, result.attempts, result.errors) == ("READY", 0, [])
        assert (self.ran(result).attempts, len(result.errors)) == (1, 1)

    def test_retries_show_in_the_context_the_result_and_the_signals(self):
        heard = self.listen(lambda result: (result.status, result.attempts, len(result.errors)))
        result = self.ran(tasks.flaky.using(priority=9).enqueue(1))
        assert result.return_value == [result.id, "RUNNING", 9, 1, result.worker_ids]
        assert result.started_at < result.last_attempted_at
        assert heard == [
            ("READY", 0, 0),
            ("RUNNING", 1, 0),
            ("RUNNING", 2, 1),
            ("SUCCESSFUL", 2, 1),
        ]
        result = self.ran(tasks.flaky.enqueue(9))
        assert heard[-2:] == [("RUNNING", 3, 2), ("FAILED", 3, 3)]
        assert [each.exception_class for each in result.errors] == [ValueError] * 3

    def test_a_job_is_read_only_for_fields_that_the_worker_lacks(self):
        heard = self.listen(lambda result: result)
        with mock.patch.object(results, "read", side_effect=AssertionError) as read:
            result = tasks.fetch.enqueue("good")
            self.jobs.run()
            assert (heard[-1].id, heard[-1].args, heard[-1].return_value) == (
                result.id,
                ["good"],
                1,
            )
        assert not read.called
        assert isinstance(heard[-1], api.TaskResult)
        assert heard[-1].task == tasks.fetch
        assert heard[-1].enqueued_at <= heard[-1].finished_at

    def test_a_receiver_that_raises_changes_no_outcome(self):
        result = tasks.add.enqueue(1)
        self.listen(lambda _: 1 / 0)
        with self.assertLogs("django.dispatch"):
            assert self.ran(result).return_value == 2

    async def test_async(self):
        down, gone = await tasks.fetch.aenqueue("down"), await tasks.fetch.aenqueue("gone")
        self.jobs.run()
        await down.arefresh()
        assert (down.status, down.attempts, down.finished_at) == ("READY", 1, None)
        assert down.errors[0].exception_class is OSError
        assert (await tasks.fetch.aget_result(gone.id)).status == "FAILED"

    def test_a_deleted_job_has_failed_unless_it_had_succeeded(self):
        done, waiting = self.ran(tasks.add.enqueue(1)), tasks.add.enqueue(1)
        app.admin.delete([int(done.id), int(waiting.id)])
        assert self.ran(done).return_value == 2
        assert (self.ran(waiting).status, waiting.attempts) == ("FAILED", 0)
        assert waiting.errors[0].exception_class is JobFailed

    def test_a_job_that_an_operator_moved_can_be_read(self):
        result = tasks.add.enqueue(1)
        app.admin.edit([int(result.id)], queue="other", priority=5000)
        assert tasks.add.get_result(result.id).task.queue_name == "other"

    def test_unknown_ids(self):
        other = app.task(name="not.django")(plain).enqueue()
        for unknown in ("999", "0", "", "abc", "-1", "1.0", "9" * 5000, "²", None, other.id):
            with self.assertRaises(exceptions.TaskResultDoesNotExist):
                api.default_task_backend.get_result(unknown)
        with self.assertRaises(exceptions.TaskResultMismatch):
            tasks.echo.get_result(tasks.add.enqueue(1).id)

    def test_a_rollback_removes_the_job(self):
        with self.assertRaises(ZeroDivisionError), transaction.atomic():
            tasks.add.enqueue(1).refresh()
            raise ZeroDivisionError
        assert self.jobs.enqueued() == []

    def test_options_come_from_the_task_and_then_from_its_backend(self):
        specs = [stoker_task(each).spec for each in (tasks.add, tasks.fetch, tasks.on_thread)]
        assert [(spec.retries, spec.threaded, spec.concurrency) for spec in specs] == [
            (0, False, None),
            (2, False, 2),
            (2, True, None),
        ]
        with self.assertRaisesMessage(TypeError, "no option retry"):
            task_options(retry=1)
        with self.assertRaisesMessage(exceptions.TaskException, "Queue 'other' is not valid"):
            task(queue_name="other")(plain)

    def test_stokers_own_options_are_within_reach(self):
        once = stoker_task(tasks.add).using(unique="one")
        job = once.enqueue(1)
        assert once.enqueue(2) == job
        assert self.ran(tasks.add.get_result(job.id)).return_value == job.wait() == 2
        with self.assertRaisesMessage(ConfigurationError, "would be lost"):
            stoker_task(tasks.add.using(priority=1))
        added = app.admin.add_recurring("more", tasks.add, every="1h", kwargs={"a": 1})
        assert added.task == "shop.tasks.add"

    def test_receivers_of_an_async_task_may_query(self):
        heard = self.listen(
            lambda result: connection.cursor().execute("SELECT 1") and result.status
        )
        self.ran(tasks.fetch.enqueue("good"))
        assert heard == ["READY", "RUNNING", "SUCCESSFUL"]

    def test_the_setting_can_be_overridden(self):
        inline = {"BACKEND": f"{PACKAGE}.backends.immediate.ImmediateBackend", "QUEUES": []}
        with override_settings(TASKS={"default": inline}):
            assert tasks.add.enqueue(1).return_value == 2
        assert self.jobs.enqueued() == []
        with override_settings(TASKS=dict.fromkeys(settings.TASKS, settings.TASKS["patient"])):
            assert self.ran(tasks.elsewhere.enqueue()).return_value == "moved"
            assert stoker_task(tasks.add).spec.retries == 2
        assert stoker_task(tasks.add).spec.retries == 0

    def test_mistakes_in_the_settings_are_named(self):
        with self.assertRaisesRegex(ImproperlyConfigured, "no option workers.*go in STOKER"):
            Backend("default", {"OPTIONS": {"workers": 4}})
        assert Backend("default", {}).check() == []
        with self.modify_settings(INSTALLED_APPS={"remove": "stoker.django"}):
            backend = Backend("default", {})
            assert [error.id for error in backend.check()] == ["stoker.E101"]
            with self.assertRaisesMessage(ImproperlyConfigured, "INSTALLED_APPS"):
                backend.enqueue(tasks.add, (1,), {})

    def test_a_result_can_be_cached_where_django_allows(self):
        if hasattr(tasks.add, "_reconstruct"):
            result = tasks.add.get_result(self.ran(tasks.add.enqueue(1)).id)
            assert pickle.loads(pickle.dumps(result)) == result
