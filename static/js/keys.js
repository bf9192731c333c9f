// Keyboard shortcuts. Most click the control whose data-key names them.
(() => {
  const CHORD_TIME = 1500;
  const currentRow = () => document.activeElement.closest("#live tbody tr");
  let chordStarted = -Infinity;

  function rows() {
    const listed = document.querySelectorAll(document.getElementById("rows") ? "#rows tr" : "#live tbody tr");
    return [...listed].filter((row) => row.querySelector("a"));
  }

  // If the focused row disappears, j and k continue from its position.
  let place = 0;
  document.addEventListener("focusin", () => currentRow() && (place = rows().indexOf(currentRow())));

  function move(step) {
    const all = rows();
    const next = all.includes(currentRow()) ? all.indexOf(currentRow()) + step : place + Math.min(step, 0);
    all[Math.max(Math.min(next, all.length - 1), 0)]?.querySelector("a").focus();
  }

  const commands = new Map([
    ["/", () => document.getElementById("search").select()],
    ["j", () => move(1)],
    ["k", () => move(-1)],
    ["x", () => currentRow()?.querySelector("input[type=checkbox]")?.click()],
    ["o", () => currentRow()?.querySelector("a")?.click()],
    ["Escape", () => document.dispatchEvent(new Event("stoker:deselect"))],
  ]);

  document.addEventListener("keydown", (event) => {
    const typing = event.target.matches("input:not([type=checkbox]), textarea, select");
    const covered = document.querySelector("dialog[open], :popover-open");
    if (typing || covered || event.ctrlKey || event.metaKey || event.altKey) return;
    // Caps Lock alone must not turn a stray letter into Requeue.
    const key = event.key.length === 1 && !event.shiftKey ? event.key.toLowerCase() : event.key;
    const keys = event.timeStamp - chordStarted < CHORD_TIME ? `g ${key}` : key;
    chordStarted = keys === "g" ? event.timeStamp : -Infinity;
    const control = event.repeat ? null : document.querySelector(`[data-key="${CSS.escape(keys)}"]`);
    if (!commands.has(keys) && !control) return;
    event.preventDefault();
    if (control) control.click();
    else commands.get(keys)();
  });

  document.getElementById("show-keys").addEventListener("click", () => document.getElementById("keys").showModal());
})();
