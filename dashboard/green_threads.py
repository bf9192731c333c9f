"""Running an event loop in a process whose threads gevent has turned into greenlets."""

import asyncio
import sys
from functools import cache
from typing import Any


@cache
def confine_event_loops() -> None:
    """Let only the greenlet that runs a loop see it as running.

    asyncio notes the running loop for the real thread. Every other request would then seem to be
    inside the dashboard's loop, where Django refuses queries and Flask refuses async views.
    """
    gevent = sys.modules.get("gevent.monkey")
    if not (gevent and gevent.is_module_patched("threading")):
        return
    greenlet = sys.modules["greenlet"]

    def on_switch(event: str, between: tuple[Any, Any]) -> None:
        left, entered = between
        left.stoker_loop = asyncio._get_running_loop()
        asyncio._set_running_loop(getattr(entered, "stoker_loop", None))
        if earlier:
            earlier(event, between)

    earlier = greenlet.settrace(on_switch)
