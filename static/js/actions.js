// Sends the forms marked data-action without leaving the page, asking first where that matters.
(() => {
  const toasts = document.getElementById("toasts");
  const fromTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
  const TOAST_TIME = 8000;
  const RUNNING = "stoker-running";
  const sending = new WeakSet();
  let lastSent = Promise.resolve();

  function question(form, button, body) {
    if (button.dataset.confirm) return [button.dataset.confirm, button.dataset.detail];
    if (!("ticked" in button.dataset)) return null;
    const ticks = body.getAll("job");
    const subject = ticks.length === 1 ? `job #${parseInt(ticks[0])}` : `${ticks.length} jobs`;
    const title = `${button.textContent} ${subject}?`;
    if (form.querySelector("[data-risky]:is(:checked, [type=hidden])")) {
      return [title, document.getElementById("cut-off").content.textContent];
    }
    if (button.value !== "delete") return null;
    const running = ticks.some((tick) => tick.includes(":processing:")) ? "Running code is stopped. " : "";
    return [title, running + "Requeue brings a deleted job back, until retention removes it."];
  }

  function open(dialog) {
    dialog.addEventListener("close", () => dialog.remove());
    dialog.showModal();
  }

  function ask([title, detail], button) {
    const dialog = fromTemplate("question");
    dialog.querySelector("h2").textContent = title;
    dialog.querySelector("p").textContent = detail;
    const yes = dialog.querySelector("[value=yes]");
    yes.textContent = button.textContent;
    yes.classList.toggle("danger", button.classList.contains("danger"));
    toasts.after(dialog);
    open(dialog);
    return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
  }

  document.addEventListener("submit", async (event) => {
    const { target: form, submitter: button } = event;
    if (!("action" in form.dataset) || form.closest(".framed")) return;
    event.preventDefault();
    if (sending.has(button)) return;
    // Read now: the page goes on changing behind a question.
    const body = new FormData(form, button);
    const address = button.getAttribute("formaction") ?? form.getAttribute("action");
    const asked = question(form, button, body);
    if (asked && !(await ask(asked, button))) return;
    form.closest("dialog")?.close();
    sending.add(button);
    document.documentElement.classList.add("sending");
    const ticks = "ticked" in button.dataset ? body.getAll("job") : [];
    // Not htmx's own queue: its promise is settled as soon as a request has joined it.
    const send = () => htmx.ajax("POST", address, { source: toasts, target: toasts, swap: "beforeend", body, ticks });
    const sent = (lastSent = lastSent.then(send));
    await sent;
    if (sent === lastSent) document.documentElement.classList.remove("sending");
    sending.delete(button);
    document.dispatchEvent(new Event("stoker:refresh"));
  });

  // A double click's second half would run a task twice, undo a Pause, or answer its own question.
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("#live form button, dialog button")) event.preventDefault();
  });

  // Enter on a checkbox would press the form's first button, which is Requeue. Held down, it would
  // do what a double click does.
  document.addEventListener("keydown", (event) => {
    const repeated = event.repeat && event.target.type !== "textarea";
    if (event.key === "Enter" && (repeated || event.target.type === "checkbox")) event.preventDefault();
  });

  // The progress of an action on all matches follows the reader from page to page.
  addEventListener("pagehide", () => {
    const running = [...toasts.querySelectorAll("[hx-get]")].map((toast) => toast.getAttribute("hx-get"));
    sessionStorage.setItem(RUNNING, running.join(" "));
  });
  addEventListener("load", async () => {
    for (const address of sessionStorage.getItem(RUNNING)?.match(/\S+/g) ?? []) {
      await htmx.ajax("GET", address, { source: toasts, target: toasts, swap: "beforeend" });
    }
  });

  htmx.on("htmx:config:request", ({ detail: { ctx } }) => {
    if (ctx.body) ctx.request.body = ctx.body;
  });

  htmx.on("htmx:after:swap", ({ detail: { ctx } }) => {
    if (!ctx.body) return;
    document.dispatchEvent(new CustomEvent("stoker:acted", { detail: ctx.ticks }));
    toasts.querySelectorAll("dialog:not([open])").forEach(open);
    const toast = toasts.lastElementChild;
    if (toast?.matches("[data-fleeting]")) setTimeout(() => toast.remove(), TOAST_TIME);
    [...toasts.querySelectorAll(":scope > .notice:not([hx-get])")].slice(0, -3).forEach((old) => old.remove());
  });

  document.addEventListener("stoker:refused", ({ detail: problem }) => {
    const toast = fromTemplate("refusal");
    toast.querySelector("div").textContent = problem;
    toasts.append(toast);
  });

  document.addEventListener("click", ({ target }) => {
    const dismissed = target.closest("[data-dismiss]")?.closest("dialog, .notice");
    if (dismissed?.open) dismissed.close();
    else dismissed?.remove();
  });
})();
