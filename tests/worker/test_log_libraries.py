"""loguru's and structlog's lines reach a job's page once, and show no secret anywhere."""

import pytest

SECRET = "hunter2-" + "0123456789" * 15
SETTINGS = {"workers": 1, "threads": 20}
TASKS = """
import contextlib, io

@app.task(retries=0)
def imported():
    return sorted(sys.modules.keys() & {"loguru", "structlog"})

def set_up(code):
    import loguru, structlog

    out = io.StringIO()
    logging.root.handlers = [logging.StreamHandler(out)]
    logging.root.setLevel(logging.WARNING)
    loguru.logger.remove()
    structlog.reset_defaults()

    class Propagate(logging.Handler):
        def emit(self, record):
            logging.getLogger(record.name).handle(record)

    class Intercept(logging.Handler):
        def emit(self, record):
            frame, depth = sys._getframe(1), 1
            while frame.f_code.co_filename == logging.__file__:
                frame, depth = frame.f_back, depth + 1
            relay = loguru.logger.opt(depth=depth, exception=record.exc_info)
            relay.log(record.levelname, record.getMessage())

    names = {"logger": loguru.logger, "std": structlog.stdlib, "steps": structlog.processors}
    exec(code, globals() | locals() | names)
    return out

def fail(given):
    api_key = os.environ.get("UNSET", "from-the-" + "environment")
    raise ValueError(f"Wrong: {given}" if api_key else "")

@app.task(retries=0)
def sign_in(library: str, code: str, password: str):
    import loguru, structlog

    out = set_up(code)
    log = loguru.logger if library == "loguru" else structlog.get_logger()
    log = log.bind(user="dana", api_key="named-" + "secret")
    with contextlib.redirect_stdout(out):
        log.info(f"Trying {password}", sent={"with": password})
        for given in (password, "x"):
            try:
                fail(given)
            except ValueError:
                log.exception("Failed")
    loguru.logger.complete()
    mark(current_job().id, out.getvalue())

@app.task(retries=0)
def say(library: str, code: str):
    import loguru, structlog

    out = set_up(code)
    log = {"loguru": loguru.logger, "structlog": structlog.get_logger()}.get(library, logging)
    log.debug("debug")
    log.warning("warning")
    return out.getvalue()

@app.task(retries=0)
def use_positional_arguments(password: str):
    import structlog

    set_up("structlog.configure(wrapper_class=std.BoundLogger)")
    structlog.get_logger().info("%d tries with password=%s", 2, password)

def count(number):
    import loguru, structlog

    loguru.logger.info("{}", number)
    structlog.get_logger().info(number)

@app.task(threaded=True)
def count_in_thread(number: int):
    time.sleep(0.05)
    count(number)

@app.task
async def count_on_loop(number: int):
    await asyncio.sleep(0.05)
    count(number)
"""
STANDARD = "logger_factory=std.LoggerFactory(), wrapper_class=std.BoundLogger"
FORMATTED = f"""
structlog.configure([std.filter_by_level, std.ProcessorFormatter.wrap_for_formatter], {STANDARD})
renderer = structlog.dev.ConsoleRenderer()
logging.root.handlers[0].setFormatter(std.ProcessorFormatter(processor=renderer))
"""
CALLER = "steps.CallsiteParameterAdder([steps.CallsiteParameter.FUNC_NAME])"


def page(shared, job):
    return [(line.level, line.message) for line in shared.module.app.admin.log(job.id).lines]


def test_neither_library_is_imported_unless_the_app_does(shared):
    assert shared.module.imported.enqueue().wait(30) == []


@pytest.mark.parametrize(
    ("library", "code", "shows_info"),
    [
        ("loguru", "logger.add(out, format='{message} {extra}')", True),
        ("loguru", "logger.add(out, serialize=True, enqueue=True)", True),
        ("loguru", "logger.add(out, level='ERROR')", False),
        ("loguru", "logger.add(Propagate())", True),
        ("loguru", "logger.add(Propagate(), enqueue=True)", True),
        ("structlog", "", True),
        ("structlog", "structlog.configure(cache_logger_on_first_use=True)", True),
        ("structlog", "structlog.configure([steps.dict_tracebacks, steps.JSONRenderer()])", True),
        (
            "structlog",
            f"structlog.configure([steps.format_exc_info, steps.JSONRenderer()], {STANDARD})",
            False,
        ),
        ("structlog", f"structlog.configure([std.render_to_log_kwargs], {STANDARD})", False),
        pytest.param("structlog", FORMATTED, False, id="formatted"),
    ],
)
def test_lines_arrive_once_with_fields_and_without_secrets(shared, library, code, shows_info):
    job = shared.module.sign_in.enqueue(library, code, SECRET)
    job.wait(30)
    output, (tried, *failed) = "".join(shared.marks(job.id)), page(shared, job)
    fields = "user=dana api_key=[hidden]"
    assert tried == ("INFO", f"Trying [hidden] {fields} sent={{'with': '[hidden]'}}")
    for (level, text), given in zip(failed, ("[hidden]", "x"), strict=True):
        assert level == "ERROR" and text.startswith(f"Failed {fields}\nTraceback")
        assert text.endswith(f"ValueError: Wrong: {given}") and text.count("Traceback") == 1
    assert ("Trying [hidden]" in output) == shows_info and "Redacted" in output
    for secret in ("hunter2", "0123456789", "named-secret", "from-the-environment"):
        assert secret not in output


@pytest.mark.parametrize(
    ("library", "code", "on_page", "caller"),
    [
        ("loguru", "", "warning", ""),
        ("loguru", "logger.add(out, format='{function}')", "debug warning", "say say"),
        (
            "logging",
            "logger.add(out, format='{function}'); logging.root.handlers = [Intercept()]",
            "warning",
            "say",
        ),
        ("structlog", "", "warning", ""),
        (
            "structlog",
            f"structlog.configure([{CALLER}, lambda *call: call[2]['func_name']], {STANDARD})",
            "warning func_name=say",
            "say",
        ),
    ],
)
def test_levels_and_the_callers_name_are_kept(shared, library, code, on_page, caller):
    job = shared.module.say.enqueue(library, code)
    assert job.wait(30).split() == caller.split()
    assert " ".join(text for _, text in page(shared, job)) == on_page


def test_a_secret_among_positional_arguments_is_hidden(shared):
    job = shared.module.use_positional_arguments.enqueue(SECRET)
    job.wait(30)
    assert page(shared, job) == [("INFO", "2 tries with password=[hidden]")]


def test_jobs_that_share_a_worker_get_only_their_own_lines(shared):
    tasks = shared.module
    tasks.say.enqueue("loguru", "").wait(30)
    jobs = [(tasks.count_in_thread, tasks.count_on_loop)[n % 2].enqueue(n) for n in range(40)]
    for number, job in enumerate(jobs):
        job.wait(30)
        assert page(shared, job) == [("INFO", str(number))] * 2
