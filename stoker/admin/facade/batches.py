"""Reading batches, and acting on their jobs."""

from stoker.admin import batches
from stoker.admin.context import PAGE_SIZE, Context
from stoker.admin.views.actions import Operation
from stoker.admin.views.batches import BatchDetail, BatchPage


class Batches(Context):
    def batches(
        self, *, cursor: str | None = None, limit: int = PAGE_SIZE, sort: str = "-created"
    ) -> BatchPage:
        """`sort` is "created", "name", "status" or "size", with a "-" before it for descending."""
        return batches.page(self, cursor, limit, sort)

    def batch(self, batch_id: int) -> BatchDetail:
        """Its progress, and the jobs that follow it."""
        return batches.get(self, batch_id)

    def propose_requeue_failed(self, batch_id: int) -> Operation:
        """Like `propose`, for a batch's failed jobs."""
        return batches.propose_requeue_failed(self, batch_id)

    def propose_delete_rest(self, batch_id: int) -> Operation:
        """Like `propose`, for a batch's jobs that have neither succeeded nor been deleted."""
        return batches.propose_delete_rest(self, batch_id)
