// Keeps what was typed into a form for a task's arguments. The server never sends a secret back.
(() => {
  let sending = false;
  let leaving = false;
  addEventListener("pageshow", () => (sending = leaving = false));

  // The fresh form lacks the secrets, and whatever was typed while it was on its way.
  function replace(form, fresh, sent) {
    const focused = document.activeElement.id;
    for (const field of fresh.querySelectorAll("input:not([type=hidden], [type=checkbox]), textarea, select")) {
      const old = form.elements.namedItem(field.name);
      if (!old || !("secret" in field.dataset || old.value !== sent.get(field.name))) continue;
      (field.tagName === "INPUT" && old.value.includes("\n") ? asTextarea(field) : field).value = old.value;
    }
    form.replaceWith(fresh);
    const message = fresh.querySelector("[data-message]");
    (fresh.querySelector("[aria-invalid]") ?? message ?? document.getElementById(focused))?.focus();
  }

  async function send(form, more = {}) {
    if (sending || leaving) return;
    sending = true;
    const body = new FormData(form);
    for (const [name, value] of Object.entries(more)) body.set(name, value);
    await htmx.ajax("POST", form.getAttribute("action"), { source: form, swap: "none", body, argumentsForm: form });
    sending = false;
  }

  // This goes before the handler that shows every other refusal as a toast.
  document.addEventListener("htmx:after:request", (event) => {
    const { argumentsForm: form, body, text, hx } = event.detail.ctx;
    if (!form) return;
    leaving = Boolean(hx.redirect);
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById(form.id);
    if (!fresh) return;
    event.preventDefault();
    event.stopPropagation();
    replace(form, document.adoptNode(fresh), body);
  }, { capture: true });

  // The browser itself would also send a second click, and so run the task twice.
  document.addEventListener("submit", (event) => {
    if (!event.target.matches("[data-arguments]")) return;
    event.preventDefault();
    send(event.target);
  });

  // Choosing another task shows its arguments, and saves nothing.
  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-arguments] [data-preview]")) send(target.form, { preview: 1 });
  });

  // A one-line field would drop the line breaks of pasted text, such as a private key.
  function asTextarea(input) {
    const area = document.createElement("textarea");
    for (const { name, value } of input.attributes) if (name !== "type" && name !== "value") area.setAttribute(name, value);
    area.rows = 4;
    area.spellcheck = false;
    area.value = input.value;
    input.replaceWith(area);
    return area;
  }

  document.addEventListener("paste", (event) => {
    const input = event.target;
    const text = event.clipboardData.getData("text");
    if (!input.matches?.("[data-arguments] input[name^='arg.']") || !text.trim().includes("\n")) return;
    event.preventDefault();
    const { selectionStart, selectionEnd } = input;
    const area = asTextarea(input);
    area.setRangeText(text, selectionStart, selectionEnd, "end");
    area.focus();
  });
})();
