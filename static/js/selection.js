// Ticking rows.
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
      row.dataset.acted = "";
      row.querySelector("details")?.removeAttribute("open");
      if (row.contains(document.activeElement)) document.activeElement.blur();
    }
    set(done, false);
  });

  htmx.registerExtension("ticks", {
    // A tick goes on naming the state and run that were shown when it was made.
    htmx_before_morph_attr: (element, { attrName }) =>
      !(attrName === "value" && element.checked) && !(attrName === "disabled" && "ticked" in element.dataset),
  });
  htmx.on("htmx:after:swap", show);
  show();
})();
