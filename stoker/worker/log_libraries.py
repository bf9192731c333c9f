"""Copying a job's loguru and structlog lines to its page, and hiding secrets in their output.

Neither library has a hook that outlasts the app's own configuration, so both are patched, when the
app imports them. tests/worker/test_log_libraries.py covers the private names that this relies on.
"""

import copy
import functools
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from stoker.runtime.context import CurrentJob, running_job
from stoker.runtime.logs import line_redactor
from stoker.worker.log_capture import add_writers, is_relayed
from stoker.worker.reporting import JobLog

#: The page has its own columns for these fields, or shows them below the message.
_NOT_LISTED = ("event", "level", "logger", "timestamp", "exc_info", "exception", "stack")
#: structlog's processors need these as they are.
_NOT_FIELDS = ("exc_info", "_record")
_LEVEL_OF_METHOD = {"exception": logging.ERROR, "failure": logging.ERROR, "err": logging.ERROR}
#: Variables can hold any secret under any name, also those of other jobs further up the stack.
_NEVER = property(lambda _self: False, lambda _self, _value: None)


def install(job_log: JobLog) -> None:
    for name, patch in (
        ("loguru", functools.partial(_patch_loguru, job_log)),
        ("structlog", functools.partial(_patch_structlog, job_log)),
        ("better_exceptions", _patch_better_exceptions),
    ):
        hook = _AfterImport(name, patch)
        if name in sys.modules:
            hook.call(sys.modules[name])
        else:
            sys.meta_path.insert(0, hook)


class _AfterImport:
    """An import finder that calls a function once a module has been imported."""

    def __init__(self, name: str, function: Callable[[Any], None]) -> None:
        self._name = name
        self._function = function

    def call(self, module: ModuleType) -> None:
        try:
            self._function(module)
        except AttributeError as error:
            message = "This version of %s is not supported, so its lines may show secrets: %s"
            logging.getLogger("stoker").warning(message, self._name, error)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            # The loader may serve other modules too.
            original, spec.loader = spec.loader.exec_module, copy.copy(spec.loader)

            def exec_module(module: ModuleType) -> None:
                original(module)
                self.call(module)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def _line(message: object, fields: Mapping[str, Any], *below: object) -> str:
    words = [str(message)] if message is not None else []
    for name, value in fields.items():
        with suppress(Exception):
            is_word = isinstance(value, str) and value.split() == [value]
            words.append(f"{name}={value if is_word else repr(value)}")
    return "\n".join(str(part) for part in (" ".join(words), *below) if part)


def _patch_better_exceptions(module: Any) -> None:
    """structlog uses it if it is installed, and it can take over `logging`'s tracebacks too."""
    module.ExceptionFormatter.get_relevant_values = lambda *_: []


def _patch_loguru(job_log: JobLog, loguru: Any) -> None:
    logger_class, handler_class = type(loguru.logger), loguru._handler.Handler
    original = logger_class._log

    @functools.wraps(original)
    def log(logger: Any, level: Any, from_decorator: bool, options: Any, *call: Any) -> None:
        if job := running_job():
            core = _LoguruCore(logger._core, job, None if is_relayed(sys._getframe()) else job_log)
            logger = logger_class(core, *logger._options)
        exception, depth, *others = options
        original(logger, level, from_decorator, (exception, depth + 1, *others), *call)

    add_writers(handler_class.emit, handler_class._queued_writer)
    loguru._better_exceptions.ExceptionFormatter._diagnose = _NEVER
    logger_class._log = log


class _LoguruCore:
    """loguru's state as one call sees it, with this object as a handler before the app's own."""

    def __init__(self, core: Any, job: CurrentJob, job_log: JobLog | None) -> None:
        self._core, self._job, self._job_log = core, job, job_log
        self.handlers = {None: self, **core.handlers}
        self.min_level = min(core.min_level, logging.INFO)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._core, name)

    def emit(self, record: dict[str, Any], *_options: Any) -> None:
        hide, trace = line_redactor(self._job), ""
        record["extra"] = hide.fields(record["extra"].items())
        for name in record.keys() & ("message", "template"):
            record[name] = hide.value(record[name])
        if (exception := record["exception"]) and exception.value is not None:
            exc_info, trace = hide.exception(exception)
            record["exception"] = type(exception)(*exc_info)
        # Handler 0 is loguru's default. It takes DEBUG lines, but the app did not ask for them.
        chosen = (handler._levelno for key, handler in self.handlers.items() if key)
        level = record["level"]
        if self._job_log and level.no >= min((logging.INFO, *chosen)):
            line = _line(record["message"], record["extra"], trace)
            self._job_log.send(self._job, level.name, record["name"], line)


def _patch_structlog(job_log: JobLog, structlog: Any) -> None:
    def watched(name: str, page: JobLog | None) -> property:
        # A wrapped method would not do, as structlog would name the wrapper as the caller.
        def get(owner: Any) -> Any:
            processors, job = vars(owner)[name], running_job()
            return _Processors(structlog, processors, job, page) if job else processors

        def put(owner: Any, given: Any) -> None:
            vars(owner)[name] = given.processors if isinstance(given, _Processors) else given

        return property(get, put)

    add_writers(structlog.BoundLoggerBase._proxy_to_logger)
    structlog.BoundLoggerBase._processors = watched("_processors", job_log)
    structlog.stdlib.ProcessorFormatter.processors = watched("processors", None)
    structlog.tracebacks.ExceptionDictTransformer.show_locals = _NEVER
    structlog.dev.RichTracebackFormatter.show_locals = _NEVER


class _Processors:
    """The processors for one line. Any may add a field, so secrets are hidden before each."""

    def __init__(
        self, structlog: Any, processors: Iterable[Any], job: CurrentJob, job_log: JobLog | None
    ) -> None:
        self._structlog, self.processors = structlog, processors
        self._job, self._job_log = job, job_log
        self._hide = line_redactor(job)
        #: The line as it last was before a renderer made text of it.
        self._fields: dict[str, Any] = {}
        self._event: Any = None
        self._trace = ""

    def __iter__(self) -> Iterator[Any]:
        for processor in self.processors:
            yield self._hide_secrets
            is_filter = processor is self._structlog.stdlib.filter_by_level
            yield self._filter_by_level if is_filter and self._job_log else processor
        yield self._hide_secrets
        yield self._send

    def _filter_by_level(self, logger: logging.Logger, method: str, event: Any) -> Any:
        """Unlike structlog's own, it passes the lines that `logging` makes only for the page."""
        if not logger.isEnabledFor(_level(method)):
            raise self._structlog.DropEvent
        return event

    def _hide_secrets(self, _logger: Any, _method: str, event: Any) -> Any:
        if not isinstance(event, dict):
            return event
        hide, seen = self._hide, self._fields
        # Hiding the %s of "password=%s" would leave an argument too many.
        if event.get("positional_args") and hide.text(text := _message(event)) != text:
            event["event"] = text
            del event["positional_args"]
        new = {k: v for k, v in event.items() if seen.get(k, seen) is not v}
        event.update(hide.fields(item for item in new.items() if item[0] not in _NOT_FIELDS))
        if exc_info := self._structlog.processors._figure_out_exc_info(new.get("exc_info")):
            hidden, self._trace = hide.exception(exc_info)
            if hidden is not exc_info:
                event["exc_info"] = hidden
        self._fields, self._event = dict(event), event.get("event", self._event)
        return event

    def _send(self, logger: Any, method: str, rendered: Any) -> Any:
        level = _level(method)
        if isinstance(logger, logging.Logger):
            name, is_wanted = logger.name, logger.isEnabledFor(level)
        else:
            name = self._fields.get("logger") or "structlog"
            is_wanted = level >= logging.INFO or self._structlog.is_configured()
        # The nearest frames are those of this very line.
        if self._job_log and is_wanted and not is_relayed(sys._getframe(2).f_back):
            self._job_log.send(self._job, logging.getLevelName(level), str(name), self._text())
        return rendered

    def _text(self) -> str:
        fields, event = self._fields, self._event
        # `render_to_log_kwargs` moves the fields.
        if "event" not in fields and isinstance(fields.get("extra"), dict):
            fields = fields["extra"]
        # A processor may have given the event another name.
        listed = {k: v for k, v in fields.items() if k not in _NOT_LISTED and v is not event}
        message = _message(fields) if listed.pop("positional_args", None) else event
        trace = self._trace or fields.get("exception")
        return _line(message, listed, fields.get("stack"), trace)


def _level(method: str) -> int:
    by_name = logging.getLevelNamesMapping().get(method.upper(), logging.INFO)
    return _LEVEL_OF_METHOD.get(method, by_name)


def _message(event: Mapping[str, Any]) -> str:
    with suppress(Exception):
        args = tuple(event["positional_args"])
        return str(event["event"] % (args[0] if isinstance(args[0], Mapping) else args))
    return str(event.get("event"))
