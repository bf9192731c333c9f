"""Reading batches, and acting on their jobs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stoker.admin.context import PAGE_SIZE, Context
from stoker.admin.facade import lazy

if TYPE_CHECKING:
    from stoker.admin.views.actions import Operation
    from stoker.admin.views.batches import BatchDetail, BatchPage
    from stoker.admin.views.workflows import Workflow


class Batches(Context):
    def batches(
        self,
        *,
        cursor: str | None = None,
        limit: int = PAGE_SIZE,
        sort: str = "-created",
        fan_outs: bool | None = None,
        job_id: int | None = None,
    ) -> BatchPage:
        """`sort` is "created", "name", "status" or "size", with a "-" before it for descending.

        `fan_outs` chooses only fan-outs or only other batches, and `job_id` one job's fan-outs.
        """
        return lazy.batches.page(self, cursor, limit, sort, fan_outs, job_id)

    def batch(self, batch_id: int) -> BatchDetail:
        """Its progress, and the jobs that follow it."""
        return lazy.batches.get(self, batch_id)

    def workflow(self, job_id: int) -> Workflow:
        """The jobs, batches and fan-outs around a job, with large groups folded."""
        return lazy.workflows.workflow(self, job_id)

    def propose_requeue_failed(self, batch_id: int) -> Operation:
        """Like `propose`, for a batch's failed jobs."""
        return lazy.batches.propose_requeue_failed(self, batch_id)

    def propose_delete_rest(self, batch_id: int) -> Operation:
        """Like `propose`, for a batch's jobs that have neither succeeded nor been deleted."""
        return lazy.batches.propose_delete_rest(self, batch_id)
