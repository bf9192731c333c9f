"""The one object through which operators read and act. Each module has one subject's methods."""

from typing import Self

from stoker.admin.facade.actions import JobActions
from stoker.admin.facade.audit import AuditLog
from stoker.admin.facade.batches import Batches
from stoker.admin.facade.forms import TaskForms
from stoker.admin.facade.jobs import JobQueries
from stoker.admin.facade.overview import Overview
from stoker.admin.facade.schedules import Schedules
from stoker.admin.facade.servers import Servers
from stoker.values.actions import Actor


class Admin(JobQueries, JobActions, Overview, TaskForms, Servers, Schedules, Batches, AuditLog):
    """Everything it returns is redacted, and every change is audited. It needs no job code.

    An unknown id or name raises `NotFound`, and other bad input `ArgumentError`.
    """

    def acting_as(self, actor: Actor) -> Self:
        return type(self)(self.database, self.settings, actor)
