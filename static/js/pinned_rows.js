// Pins a row that is selected, open, hovered or focused: it stays in place while its list updates.
(() => {
  if (!document.getElementById("rows")) return;
  const main = document.getElementById("main");
  const top = (row) => row.getBoundingClientRect().top;
  // A touch screen leaves :hover on whatever was tapped last.
  const isHovered = (row) => row.matches(":hover") && !matchMedia("(pointer: coarse)").matches;
  let pinsOnHover = true;
  let anchor;

  // After an action or clearing the selection, hover and focus pin nothing until they next change.
  for (const type of ["stoker:acted", "stoker:deselect"]) document.addEventListener(type, () => (pinsOnHover = false));
  for (const type of ["pointermove", "focusin"]) document.addEventListener(type, () => (pinsOnHover = true));

  const isPinned = (row) =>
    row.querySelector(":checked, [open]") || (pinsOnHover && (isHovered(row) || row.querySelector(":focus-visible")));

  function staleCopy(row) {
    const copy = row.cloneNode(true);
    if (copy.classList.contains("stale")) return copy;
    copy.classList.add("stale");
    copy.querySelectorAll("[data-current]").forEach((status) => status.remove());
    copy.querySelectorAll("time").forEach((time) => (time.textContent = "–"));
    const note = Object.assign(document.createElement("div"), { className: "detail" });
    note.textContent = "No longer on this page";
    copy.lastElementChild.append(note);
    return copy;
  }

  // Rows keep their order and get their new content. New rows go below the last pinned one or, in
  // a list that grows at the top, are held back until no row is pinned.
  htmx.on("htmx:before:swap", ({ detail: { tasks } }) => {
    const incoming = tasks.map((task) => task.fragment.querySelector("#rows")).find(Boolean);
    if (!incoming) return;
    const updated = (row) => incoming.querySelector(`#${row.id}`);
    const rows = [...document.getElementById("rows").rows].filter((row) => updated(row) || !("acted" in row.dataset));
    const pinned = rows.filter(isPinned);
    const row = pinned.find(isHovered) ?? pinned.find((row) => top(row) < innerHeight && row.getBoundingClientRect().bottom > 0);
    anchor = { row, top: row && top(row) };
    if (!pinned.length) return;
    const newRowsBadge = incoming.closest("form")?.querySelector("#new-rows");
    const staying = newRowsBadge ? rows : rows.slice(0, rows.indexOf(pinned.at(-1)) + 1);
    const kept = staying.map((row) => updated(row) ?? staleCopy(row));
    if (!newRowsBadge) return incoming.prepend(...kept);
    newRowsBadge.hidden = [...incoming.rows].every((row) => kept.includes(row));
    incoming.replaceChildren(...kept);
  });

  // Content above the row may have changed height. Scroll to make up for that, and add blank space
  // where the page cannot scroll far enough.
  htmx.on("htmx:after:swap", () => {
    if (!anchor) return;
    const { row, top: wanted } = anchor;
    anchor = null;
    main.style.minHeight = main.style.marginTop = "";
    if (!row?.isConnected) return;
    const drift = () => Math.round(top(row) - wanted);
    if (drift()) scrollBy(0, drift());
    if (drift() < 0) main.style.marginTop = `${-drift()}px`;
    if (drift() <= 0) return;
    main.style.minHeight = `${scrollY + innerHeight + drift()}px`;
    scrollBy(0, drift());
  });
})();
