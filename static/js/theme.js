// Loaded before the first paint, so that a chosen theme never flashes the other one.
(() => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const announce = () => document.dispatchEvent(new Event("stoker:theme"));
  if (localStorage.stokerTheme) root.dataset.theme = localStorage.stokerTheme;

  system.addEventListener("change", announce);
  document.addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const current = root.dataset.theme ?? (system.matches ? "dark" : "light");
    localStorage.stokerTheme = root.dataset.theme = current === "dark" ? "light" : "dark";
    announce();
  });
})();
