// Keeps the page current by polling, and shows a banner when that fails.
(() => {
  const banner = document.getElementById("banner");
  const live = () => document.getElementById("live");
  const POLL_TIMEOUT = 10_000;
  let timer;
  let polling = false;
  let pollAgain = false;

  async function poll() {
    clearTimeout(timer);
    if (document.hidden || !Number(live().dataset.every)) return;
    if (polling) return void (pollAgain = true);
    polling = true;
    const started = performance.now();
    await htmx.ajax("GET", live().dataset.url, { source: live(), isPoll: true });
    polling = false;
    // A slow page, such as a long search, polls less often.
    const slowness = banner.hidden ? 3 * (performance.now() - started) : 0;
    timer = setTimeout(poll, pollAgain ? 0 : Math.max(live().dataset.every * 1000, slowness));
    pollAgain = false;
  }

  function showBanner(message) {
    banner.hidden = !message;
    document.body.classList.toggle("offline", Boolean(message));
    const text = banner.querySelector("span");
    if (text.textContent !== message) text.textContent = message;
  }

  function fail(ctx, message) {
    if (ctx.request.method === "GET") showBanner(message);
    else document.dispatchEvent(new CustomEvent("stoker:action-failed", { detail: message }));
  }

  htmx.on("htmx:config:request", ({ detail: { ctx } }) => {
    if (ctx.request.method === "GET") ctx.request.timeout = POLL_TIMEOUT;
    else ctx.request.timeout = 0;
    // Following a redirect to another origin would look like a lost connection.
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
      // A proxy in front of the dashboard wants the visitor to sign in again.
      event.preventDefault();
      return location.reload();
    }
    if (status < 400) return void (ctx.isPoll && showBanner(""));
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

  // A log stays scrolled to its end, unless the user has scrolled up.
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
