// Shows what a schedule's rule means while it is typed.
(() => {
  let timer;
  let latest = 0;

  async function preview(fieldset) {
    const asked = ++latest;
    const query = new URLSearchParams([...fieldset.elements].map(({ name, value }) => [name, value]));
    const response = await fetch(`${fieldset.dataset.times}?${query}`, { headers: { "HX-Request": "true" } }).catch(() => null);
    const html = response?.ok && !response.redirected ? await response.text() : "";
    if (asked === latest) document.getElementById("times").innerHTML = html;
  }

  document.addEventListener("input", ({ target }) => {
    if (!target.closest("[data-times]")) return;
    clearTimeout(timer);
    timer = setTimeout(() => preview(document.getElementById("when")), 250);
  });
})();
