// Keeps the page current by asking for it again, and says so when that fails.
(() => {
  const banner = document.getElementById("banner");
  const live = () => document.getElementById("live");
  const PATIENCE = 10_000;
  let timer;
  let polling = false;
  let wanted = false;

  async function poll() {
    clearTimeout(timer);
    if (document.hidden || !Number(live().dataset.every)) return;
    if (polling) return void (wanted = true);
    polling = true;
    const started = performance.now();
    await htmx.ajax("GET", live().dataset.url, { source: live(), isPoll: true });
    polling = false;
    // A page that is slow to draw, such as a long search, asks less often.
    const slowness = banner.hidden ? 3 * (performance.now() - started) : 0;
    timer = setTimeout(poll, wanted ? 0 : Math.max(live().dataset.every * 1000, slowness));
    wanted = false;
  }

  function report(problem) {
    banner.hidden = !problem;
    document.body.classList.toggle("offline", Boolean(problem));
    const text = banner.querySelector("span");
    if (text.textContent !== problem) text.textContent = problem;
  }

  function fail(ctx, problem) {
    if (ctx.request.method === "GET") report(problem);
    else document.dispatchEvent(new CustomEvent("stoker:refused", { detail: problem }));
  }

  htmx.on("htmx:config:request", ({ detail: { ctx } }) => {
    if (ctx.request.method === "GET") ctx.request.timeout = PATIENCE;
    else ctx.request.timeout = 0;
    // Following one to another origin would fail just as a lost connection does.
    ctx.request.redirect = "manual";
  });
  htmx.on("htmx:before:request", (event) => {
    if (document.hidden && event.detail.ctx.request.method === "GET") event.preventDefault();
  });
  htmx.on("htmx:after:request", (event) => {
    const { ctx } = event.detail;
    const { status, raw } = ctx.response;
    if (ctx.hx.refresh) return;
    if (raw.type === "opaqueredirect") {
      // Something in front of the dashboard wants the visitor to sign in again.
      event.preventDefault();
      return location.reload();
    }
    if (status < 400) return void (ctx.isPoll && report(""));
    event.preventDefault();
    const page = new DOMParser().parseFromString(ctx.text, "text/html");
    fail(ctx, page.querySelector("[data-message]")?.textContent ?? `The dashboard answered with error ${status}.`);
  });
  htmx.on("htmx:error", ({ detail: { ctx } }) => ctx && fail(ctx, "The dashboard cannot be reached."));

  const exact = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
  const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
  function localise(root) {
    for (const time of root.querySelectorAll("time")) {
      const moment = new Date(time.dateTime);
      time.title = exact.format(moment);
      if ("clock" in time.dataset) time.textContent = time.dataset.clock ? time.title : clock.format(moment);
    }
  }

  // A log follows its end, until the reader scrolls up.
  const logs = () => [...document.querySelectorAll("[data-follow]")];
  let scrolledUp = [];
  const follow = () => logs().forEach((log) => scrolledUp.includes(log) || (log.scrollTop = log.scrollHeight));

  htmx.on("htmx:before:swap", ({ detail: { tasks } }) => {
    tasks.forEach((task) => localise(task.fragment));
    scrolledUp = logs().filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight > 4);
  });
  htmx.on("htmx:after:swap", follow);

  document.addEventListener("visibilitychange", poll);
  document.addEventListener("stoker:refresh", poll);
  localise(document);
  follow();
  timer = setTimeout(poll, live().dataset.every * 1000);
})();
