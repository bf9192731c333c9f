import subprocess
import sys

PROGRAM = """
from gevent import monkey
monkey.patch_all()
import asyncio, threading
from stoker.dashboard.green_threads import confine_event_loops

async def running_loop():
    await asyncio.sleep(0.001)
    return asyncio.get_running_loop()

confine_event_loops()
loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()
assert asyncio.run_coroutine_threadsafe(running_loop(), loop).result() is loop
assert asyncio.run(running_loop()) is not loop
"""


def test_under_gevent_other_requests_are_not_inside_the_dashboards_loop():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True, timeout=60)
