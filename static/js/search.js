// The search box's suggestions.
(() => {
  const box = document.getElementById("search");
  const list = document.getElementById("suggestions");
  let timer;
  let latest;

  function choose(option) {
    for (const each of list.children) each.setAttribute("aria-selected", each === option);
    if (option) box.setAttribute("aria-activedescendant", option.id);
    else box.removeAttribute("aria-activedescendant");
  }

  function close() {
    clearTimeout(timer);
    latest = null;
    list.hidden = true;
    choose(null);
  }

  async function suggest() {
    const request = (latest = fetch(`${box.dataset.url}?${new URLSearchParams({ q: box.value })}`));
    const html = await request.then((response) => (response.ok && !response.redirected ? response.text() : "")).catch(() => "");
    if (request !== latest) return;
    const chosen = list.querySelector("[aria-selected=true]")?.dataset.query;
    list.innerHTML = html;
    list.hidden = !list.children.length;
    choose([...list.children].find((option) => option.dataset.query === chosen));
  }

  function accept(option, keepTyping = false) {
    box.value = option.dataset.query;
    close();
    // A qualifier still needs its value; a value completes the search.
    if (keepTyping || /[:.]$/.test(box.value)) suggest();
    else box.form.requestSubmit();
  }

  box.addEventListener("focus", suggest);
  box.addEventListener("blur", close);
  box.addEventListener("input", () => {
    clearTimeout(timer);
    choose(null);
    timer = setTimeout(suggest, 100);
  });
  box.addEventListener("keydown", (event) => {
    const options = list.hidden ? [] : [...list.children];
    const chosen = list.querySelector("[aria-selected=true]");
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && options.length) {
      const stops = [null, ...options];
      choose(stops.at((stops.indexOf(chosen) + step) % stops.length));
    } else if (chosen && ["Enter", "Tab"].includes(event.key)) accept(chosen, event.key === "Tab");
    else if (event.key === "Escape") options.length ? close() : box.blur();
    else return;
    event.preventDefault();
  });
  // This listens for mousedown, because by the time of a click the blur has closed the list.
  list.addEventListener("mousedown", (event) => {
    event.preventDefault();
    const option = event.target.closest("li");
    if (option) accept(option);
  });
})();
