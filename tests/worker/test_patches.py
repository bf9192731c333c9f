"""Stoker replaces only the parts of the standard library that docs/process-hooks.md lists."""

import sys
from pathlib import Path

from stoker.storage.dialects.sqlite.wal_bug import HAS_WAL_RESET_BUG

PAGE = Path(__file__).parents[2] / "docs/process-hooks.md"
PATCHED = [
    "concurrent.futures.thread.ThreadPoolExecutor.submit",
    "logging.Logger.filter",
    "logging.Logger.isEnabledFor",
    "logging.Logger.makeRecord",
    "os.chdir",
    "os.fchdir",
    "subprocess.Popen.__init__",
    "threading.Thread.start",
]
#: The guard against lost pages.
ON_SQLITE = ["sqlite3.connect", "sqlite3.dbapi2.connect"] if HAS_WAL_RESET_BUG else []
SETTINGS = {"workers": 1}
TASKS = '''
import concurrent.futures.thread, io, threading

def standard_attributes():
    """The attributes of each standard module that is loaded, and of the classes that it defines."""
    found = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in sys.stdlib_module_names:
            for attribute, value in list(vars(module).items()):
                found[f"{name}.{attribute}"] = value
                if isinstance(value, type) and value.__module__ == name:
                    for member, inner in vars(value).items():
                        found[f"{name}.{value.__name__}.{member}"] = inner
    return found

AT_IMPORT = standard_attributes()

def is_stokers(value):
    # By its globals, since functools.wraps copies __module__.
    home = getattr(value, "__globals__", None)
    return isinstance(home, dict) and home.get("__name__", "").startswith("stoker.")

@app.task(retries=0)
def replaced():
    return sorted(
        name
        for name, value in standard_attributes().items()
        if callable(value)
        and (is_stokers(value) or value is not AT_IMPORT.get(name, value))
    )

@app.task(retries=0)
def log_past_the_supported_hooks(password: str):
    factory = logging.getLogRecordFactory()
    logging.setLogRecordFactory(logging.LogRecord)
    handler = logging.StreamHandler(io.StringIO())
    handler.setFormatter(logging.Formatter("%(message)s %(field)s"))
    unregistered = logging.Logger("unregistered")
    unregistered.addHandler(handler)
    unregistered.warning(password, extra={"field": password})
    logging.setLogRecordFactory(factory)
    return handler.stream.getvalue() == "[hidden] [hidden]\\n"
'''


def test_a_worker_replaces_only_the_documented_methods(served, tasks):
    guard = ON_SQLITE if served.url.startswith("sqlite") else []
    assert tasks.replaced.enqueue().wait(30) == sorted(PATCHED + guard)
    for name in PATCHED:
        assert f"`{'.'.join(name.split('.')[-2:])}`" in PAGE.read_text()


def test_an_app_that_enqueues_has_only_the_sqlite_guard(local):
    name = local.define(TASKS).__name__
    script = f"from {name} import replaced; replaced.enqueue(); print('replaced:', replaced())"
    local.spawn([sys.executable, "-c", script]).wait_for(f"replaced: {ON_SQLITE}")


def test_records_are_redacted_whatever_their_logger_handler_and_factory(tasks):
    assert tasks.log_past_the_supported_hooks.enqueue("hunter2-x").wait(30) is True
