// Sends the forms marked data-action without leaving the page. The answer is a toast, or a dialog
// with another such form.
(() => {
  const toasts = document.getElementById("toasts");
  const fromTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
  const TOAST_TIME = 8000;
  const RUNNING = "stoker-running";
  const sending = new WeakSet();
  let lastSent = Promise.resolve();

  function open(dialog) {
    dialog.addEventListener("close", () => dialog.remove());
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    for (const each of dialog.querySelectorAll("[data-timezone]")) each[each.name ? "value" : "textContent"] = timeZone;
    dialog.showModal();
  }

  function dismiss(inside) {
    const around = inside.closest("dialog, #toasts > .notice");
    if (around?.open) around.close();
    else around?.remove();
  }

  function ask(button) {
    const dialog = fromTemplate("confirmation");
    dialog.querySelector("h2").textContent = button.dataset.confirm;
    dialog.querySelector("p").textContent = button.dataset.detail;
    const yes = dialog.querySelector("[value=yes]");
    yes.textContent = button.textContent;
    yes.classList.toggle("danger", button.classList.contains("danger"));
    toasts.after(dialog);
    open(dialog);
    return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
  }

  document.addEventListener("submit", async (event) => {
    const { target: form, submitter: button } = event;
    if (!("action" in form.dataset) || form.closest(".fragment-page")) return;
    event.preventDefault();
    if (sending.has(button)) return;
    // Read the form before asking, because the page keeps updating behind the dialog.
    const body = new FormData(form, button);
    const address = button.getAttribute("formaction") ?? form.getAttribute("action");
    if (button.dataset.confirm && !(await ask(button))) return;
    if (!("stays" in form.dataset)) dismiss(form);
    sending.add(button);
    document.documentElement.classList.add("sending");
    const selected = button.hasAttribute("formaction") ? [] : body.getAll("job");
    // Requests are chained here, because htmx settles a queued request's promise before sending it.
    const send = () => htmx.ajax("POST", address, { source: toasts, target: toasts, swap: "beforeend", body, selected, form });
    const sent = (lastSent = lastSent.then(send));
    await sent;
    if (sent === lastSent) document.documentElement.classList.remove("sending");
    sending.delete(button);
    document.dispatchEvent(new Event("stoker:refresh"));
  });

  // Ignore a double click's second click: it would run a task twice, undo a Pause or confirm a dialog.
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("#live form button, dialog button")) event.preventDefault();
  });

  // Enter on a checkbox would press the form's first button, which is Requeue. Holding Enter down
  // would do the same harm as a double click.
  document.addEventListener("keydown", (event) => {
    const repeated = event.repeat && event.target.type !== "textarea";
    if (event.key === "Enter" && (repeated || event.target.type === "checkbox")) event.preventDefault();
  });

  // A bulk action's progress toast is restored on the next page that the user opens.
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
    if (ctx.form && "stays" in ctx.form.dataset) dismiss(ctx.form);
    const dialog = toasts.querySelector(":scope > dialog:last-child");
    if (dialog) return open(dialog);
    document.dispatchEvent(new CustomEvent("stoker:acted", { detail: ctx.selected }));
    const toast = toasts.lastElementChild;
    if (toast?.matches("[data-auto-dismiss]")) setTimeout(() => toast.remove(), TOAST_TIME);
    [...toasts.querySelectorAll(":scope > .notice:not([hx-get])")].slice(0, -3).forEach((old) => old.remove());
  });

  document.addEventListener("stoker:action-failed", ({ detail: message }) => {
    const refusal = document.querySelector("dialog:modal [data-stays] [role=alert]");
    if (refusal) {
      refusal.hidden = false;
      refusal.querySelector("p").textContent = message;
      return;
    }
    const toast = fromTemplate("error-toast");
    toast.querySelector("div").textContent = message;
    toasts.append(toast);
  });

  document.addEventListener("click", ({ target }) => target.closest("[data-dismiss]") && dismiss(target));
})();
