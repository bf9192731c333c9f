// A picture that is larger than its card opens with this job in the middle.
(() => {
  const picture = document.getElementById("workflow-picture");
  const job = picture?.querySelector("[aria-current]")?.getBoundingClientRect();
  if (!job) return;
  const frame = picture.getBoundingClientRect();
  picture.scrollLeft += job.left + job.width / 2 - (frame.left + frame.width / 2);
  if (job.bottom > frame.bottom) picture.scrollTop += job.top - (frame.top + frame.height / 2);
})();
