// On the page that says the database is missing or down: reload once it is back.
(async () => {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 2000));
    if (document.hidden) continue;
    const response = await fetch(location.href).catch(() => null);
    if (response && response.status < 500) return location.reload();
  }
})();
