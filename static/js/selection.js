// Selecting rows with their checkboxes.
(() => {
  if (!document.getElementById("rows")) return;
  const boxes = () => [...document.querySelectorAll("#rows input[name=job]")];
  let lastClicked;

  function updateControls() {
    const all = document.getElementById("select-all");
    if (!all) return;
    const count = boxes().filter((box) => box.checked).length;
    all.checked = count > 0 && count === boxes().length;
    all.indeterminate = count > 0 && !all.checked;
    document.getElementById("selected-count").textContent = count ? `${count} ticked` : "";
    for (const button of document.querySelectorAll("[data-needs-selection]")) button.disabled = !count;
  }

  function setChecked(some, checked) {
    some.forEach((box) => (box.checked = checked));
    updateControls();
  }

  document.addEventListener("click", ({ target, shiftKey }) => {
    if (target.id === "select-all") return setChecked(boxes(), target.checked);
    const all = boxes();
    if (!all.includes(target)) return;
    const other = shiftKey && all.includes(lastClicked) ? lastClicked : target;
    const ends = [all.indexOf(other), all.indexOf(target)];
    setChecked(all.slice(Math.min(...ends), Math.max(...ends) + 1), target.checked);
    lastClicked = target;
  });

  document.addEventListener("stoker:deselect", () => setChecked(boxes(), false));
  document.addEventListener("stoker:acted", ({ detail: selected }) => {
    const done = boxes().filter((box) => selected.includes(box.value));
    for (const box of done) {
      const row = box.closest("tr");
      row.dataset.acted = "";
      row.querySelector("details")?.removeAttribute("open");
      if (row.contains(document.activeElement)) document.activeElement.blur();
    }
    setChecked(done, false);
  });

  htmx.registerExtension("selection", {
    // A checked box keeps its value, so an action names the state and run that the user saw.
    // The buttons keep `disabled` too, because it depends on the selection.
    htmx_before_morph_attr: (element, { attrName }) =>
      !(attrName === "value" && element.checked) && !(attrName === "disabled" && "needsSelection" in element.dataset),
  });
  htmx.on("htmx:after:swap", updateControls);
  updateControls();
})();
