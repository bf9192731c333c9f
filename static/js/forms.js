// Keeps what was typed into a form for a task's arguments. The server never sends a secret back.
(() => {
  const sending = new WeakSet();
  const secrets = (form) => [...form.querySelectorAll("[data-secret]")];

  function replace(form, fresh) {
    const focused = document.activeElement.id;
    for (const field of secrets(fresh)) {
      const typed = secrets(form).find((each) => each.name === field.name);
      if (!typed) continue;
      if (typed.type === "textarea") asTextarea(field).value = typed.value;
      else field.value = typed.value;
    }
    form.replaceWith(fresh);
    const message = fresh.querySelector("[data-message]");
    (fresh.querySelector("[aria-invalid]") ?? message ?? document.getElementById(focused))?.focus();
  }

  async function send(form, more = {}) {
    if (sending.has(form)) return;
    sending.add(form);
    const body = new FormData(form);
    for (const [name, value] of Object.entries(more)) body.set(name, value);
    await htmx.ajax("POST", form.getAttribute("action"), { source: form, swap: "none", body, form });
    if (!form.dataset.saved) sending.delete(form);
  }

  // This goes before the handler that shows every other refusal as a toast.
  document.addEventListener("htmx:after:request", (event) => {
    const { form, text, hx } = event.detail.ctx;
    if (!(form instanceof HTMLFormElement) || !("arguments" in form.dataset)) return;
    if (hx.redirect) form.dataset.saved = "true";
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById(form.id);
    if (!fresh) return;
    event.preventDefault();
    event.stopPropagation();
    replace(form, document.adoptNode(fresh));
  }, { capture: true });

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!("arguments" in form.dataset) || !secrets(form).some((field) => field.value)) return;
    event.preventDefault();
    send(form);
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
