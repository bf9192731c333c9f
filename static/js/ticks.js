// Ticking rows, and keeping what the reader has ticked or opened through a refresh.
(() => {
  if (!document.getElementById("rows")) return;
  const boxes = () => [...document.querySelectorAll("#rows input[name=job]")];
  let lastClicked;

  function show() {
    const all = document.getElementById("tick-all");
    if (!all) return;
    const count = boxes().filter((box) => box.checked).length;
    all.checked = count > 0 && count === boxes().length;
    all.indeterminate = count > 0 && !all.checked;
    document.getElementById("ticked").textContent = count ? `${count} ticked` : "";
    for (const button of document.querySelectorAll("[data-ticked]")) button.disabled = !count;
  }

  function set(some, checked) {
    some.forEach((box) => (box.checked = checked));
    show();
  }

  document.addEventListener("click", ({ target, shiftKey }) => {
    if (target.id === "tick-all") return set(boxes(), target.checked);
    const all = boxes();
    if (!all.includes(target)) return;
    const other = shiftKey && all.includes(lastClicked) ? lastClicked : target;
    const ends = [all.indexOf(other), all.indexOf(target)];
    set(all.slice(Math.min(...ends), Math.max(...ends) + 1), target.checked);
    lastClicked = target;
  });

  document.addEventListener("stoker:untick", () => set(boxes(), false));
  document.addEventListener("stoker:acted", ({ detail: ticks }) => {
    const done = boxes().filter((box) => ticks.includes(box.value));
    for (const box of done) {
      const row = box.closest("tr");
      row.querySelector("details")?.removeAttribute("open");
      if (row.contains(document.activeElement)) document.activeElement.blur();
    }
    set(done, false);
  });

  function departed(row) {
    const copy = row.cloneNode(true);
    if (copy.classList.contains("departed")) return copy;
    copy.classList.add("departed");
    copy.querySelectorAll("[data-current]").forEach((status) => status.remove());
    const note = Object.assign(document.createElement("div"), { className: "detail" });
    note.textContent = "No longer on this page";
    copy.lastElementChild.append(note);
    return copy;
  }

  // A row in use stays where it is, even when its job has left the page.
  htmx.on("htmx:before:swap", ({ detail: { tasks } }) => {
    const incoming = tasks.map((task) => task.fragment.querySelector("#rows")).find(Boolean);
    if (!incoming) return;
    let next = null;
    for (const row of [...document.getElementById("rows").rows].reverse()) {
      const twin = incoming.querySelector(`#${row.id}`);
      if (twin) next = twin;
      else if (row.querySelector(":checked, [open], :focus-visible")) next = incoming.insertBefore(departed(row), next);
    }
  });

  htmx.registerExtension("ticks", {
    // A tick goes on naming the state and run that were shown when it was made.
    htmx_before_morph_attr: (element, { attrName }) =>
      !(attrName === "value" && element.checked) && !(attrName === "disabled" && "ticked" in element.dataset),
  });
  htmx.on("htmx:after:swap", show);
  show();
})();
