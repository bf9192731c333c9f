// Keeps a row that is ticked, open or aimed at in its place on the screen while its list updates.
(() => {
  if (!document.getElementById("rows")) return;
  const main = document.getElementById("main");
  const top = (row) => row.getBoundingClientRect().top;
  // A touch screen leaves :hover on whatever was tapped last.
  const pointedAt = (row) => row.matches(":hover") && !matchMedia("(pointer: coarse)").matches;
  let aiming = true;
  let anchor;

  // Whoever has just acted or cleared the ticks wants to see the list as it is now.
  for (const type of ["stoker:acted", "stoker:untick"]) document.addEventListener(type, () => (aiming = false));
  for (const type of ["pointermove", "focusin"]) document.addEventListener(type, () => (aiming = true));

  const isHeld = (row) =>
    row.querySelector(":checked, [open]") || (aiming && (pointedAt(row) || row.querySelector(":focus-visible")));

  function departed(row) {
    const copy = row.cloneNode(true);
    if (copy.classList.contains("departed")) return copy;
    copy.classList.add("departed");
    copy.querySelectorAll("[data-current]").forEach((status) => status.remove());
    copy.querySelectorAll("time").forEach((time) => (time.textContent = "–"));
    const note = Object.assign(document.createElement("div"), { className: "detail" });
    note.textContent = "No longer on this page";
    copy.lastElementChild.append(note);
    return copy;
  }

  // Rows keep their order and take their new content. Other jobs go below them, or else wait.
  htmx.on("htmx:before:swap", ({ detail: { tasks } }) => {
    const incoming = tasks.map((task) => task.fragment.querySelector("#rows")).find(Boolean);
    if (!incoming) return;
    const twin = (row) => incoming.querySelector(`#${row.id}`);
    const rows = [...document.getElementById("rows").rows].filter((row) => twin(row) || !("acted" in row.dataset));
    const held = rows.filter(isHeld);
    const row = held.find(pointedAt) ?? held.find((row) => top(row) < innerHeight && row.getBoundingClientRect().bottom > 0);
    anchor = { row, top: row && top(row) };
    if (!held.length) return;
    const waiting = incoming.closest("form")?.querySelector("#waiting");
    const staying = waiting ? rows : rows.slice(0, rows.indexOf(held.at(-1)) + 1);
    const kept = staying.map((row) => twin(row) ?? departed(row));
    if (!waiting) return incoming.prepend(...kept);
    waiting.hidden = [...incoming.rows].every((row) => kept.includes(row));
    incoming.replaceChildren(...kept);
  });

  // What is above the row may have grown or shrunk. Where scrolling cannot make up for it, space does.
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
