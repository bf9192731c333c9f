"""The fixed words that `Admin` takes, for type checkers. At run time any letter case will do."""

from typing import Literal

from stoker.admin.views.jobs import Listing
from stoker.admin.views.stats import Period
from stoker.values.states import Action, State

_Unfinished = Literal["scheduled", "retries", "awaiting", "enqueued", "processing"]
StateName = Literal[_Unfinished, "succeeded", "failed", "deleted", "all"] | State | Listing
ActionName = Literal["requeue", "delete", "restore", "edit", "wake"] | Action
PeriodName = Literal["minutes", "hour", "day", "week"] | Period
Direction = Literal["asc", "desc"]
