// Says that an action was refused because the sign-in had ended: on the sign-in page, and again on
// the page that the visitor returns to. A proxy's sign-in page cannot say it.
(() => {
  const KEY = "stoker-not-done";
  const notice = document.getElementById("not-done");
  const remember = () => sessionStorage.setItem(KEY, "yes");

  if (notice) {
    if (!notice.hidden) remember();
    notice.hidden = !sessionStorage.getItem(KEY);
    return;
  }

  if (sessionStorage.getItem(KEY)) {
    sessionStorage.removeItem(KEY);
    const detail = "Your last action was not done, because you were no longer signed in. Do it again if you still want it.";
    document.dispatchEvent(new CustomEvent("stoker:action-failed", { detail }));
  }
  htmx.on("htmx:after:request", ({ detail: { ctx } }) => {
    const { status, raw } = ctx.response;
    const signedOut = raw.type === "opaqueredirect" || (status === 401 && ctx.hx.refresh);
    if (signedOut && ctx.request.method !== "GET") remember();
  });
})();
