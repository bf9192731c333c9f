// Draws each element that has data-chart, and redraws it when its data, size or theme changes.
(() => {
  const drawn = new Map();
  const counts = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 });
  const DAY = 86400;
  const WHOLE_STEPS = [...Array(10).keys()].flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power));
  const TIME_STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, DAY, 7 * DAY, 70 * DAY];

  function duration(seconds) {
    const [size, unit] = [[DAY, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= size) ?? [0.001, "ms"];
    return seconds ? `${Number((seconds / size).toFixed(1))} ${unit}` : "0";
  }

  // A canvas cannot read a token that holds both themes' colours, so an element resolves it.
  function colour(token, opacity = 1) {
    const probe = document.body.appendChild(document.createElement("span"));
    probe.style.color = `var(--${token})`;
    const resolved = getComputedStyle(probe).color;
    probe.remove();
    return resolved.replace(")", `, ${opacity})`);
  }

  function axisTimes(plot, stamps, axis, space, step) {
    const style = step >= DAY ? { weekday: "short", day: "numeric" } : { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
    if (step < DAY && plot.scales.x.max - plot.scales.x.min > 2 * DAY) style.weekday = "short";
    return stamps.map((stamp) => new Date(stamp * 1000).toLocaleString(undefined, style));
  }

  function showTip(plot, tip, spell) {
    const { idx, left } = plot.cursor;
    tip.hidden = idx == null;
    if (tip.hidden) return;
    const lines = plot.series.slice(1).map(({ label }, place) => {
      const value = plot.data[place + 1][idx];
      return `${label}: ${value == null ? "nothing ran" : spell(value)}`;
    });
    const moment = new Date(plot.data[0][idx] * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
    tip.textContent = [moment, ...lines].join("\n");
    tip.style.left = `${left > plot.over.clientWidth / 2 ? left - tip.offsetWidth - 12 : left + 12}px`;
  }

  function create(element, { unit, series }, data) {
    const counting = unit === "count";
    const tip = Object.assign(document.createElement("div"), { className: "chart-tip", hidden: true });
    const muted = colour("muted");
    const axis = { stroke: muted, font: "11px system-ui, sans-serif", ticks: { show: false } };
    const plot = new uPlot(
      {
        width: element.clientWidth,
        height: element.clientHeight,
        padding: [10, 16, 0, 0],
        legend: { show: false },
        cursor: { y: false, drag: { x: false }, sync: { key: "charts" } },
        scales: { y: { range: (plot, low, high) => [0, Math.max(high * 1.1, counting ? 2 : 0.002)] } },
        axes: [
          { ...axis, grid: { show: false }, size: 28, space: 80, values: axisTimes },
          {
            ...axis,
            grid: { stroke: colour("line"), width: 1 },
            size: 56,
            space: 36,
            incrs: counting ? WHOLE_STEPS : TIME_STEPS,
            values: (plot, values) => values.map(counting ? counts.format : duration),
          },
        ],
        series: [
          {},
          ...series.map(([label, tone]) => ({
            label,
            stroke: colour(tone),
            fill: colour(tone, 0.12),
            width: 1.5,
            dash: tone === "bad" ? [5, 3] : undefined,
            // A value with a gap on both sides has no line to show it.
            points: { show: false, size: 4, fill: colour(tone), filter: (plot, place) => alone(plot.data[place]) },
          })),
        ],
        hooks: { setCursor: [(plot) => showTip(plot, tip, counting ? (count) => count.toLocaleString() : duration)] },
      },
      data,
      element,
    );
    plot.over.append(tip);
    return plot;
  }

  const alone = (values) => [...values.keys()].filter((at) => values[at] != null && values[at - 1] == null && values[at + 1] == null);

  const sizes = new ResizeObserver((entries) => {
    for (const { target } of entries) drawn.get(target)?.setSize({ width: target.clientWidth, height: target.clientHeight });
  });

  function draw() {
    for (const element of document.querySelectorAll("[data-chart]")) {
      const chart = JSON.parse(element.dataset.chart);
      const data = [chart.times, ...chart.series.map(([, , values]) => values)];
      if (drawn.has(element)) drawn.get(element).setData(data);
      else {
        drawn.set(element, create(element, chart, data));
        sizes.observe(element);
      }
    }
  }

  document.addEventListener("htmx:after:swap", draw);
  document.addEventListener("stoker:theme", () => {
    drawn.forEach((plot) => plot.destroy());
    drawn.clear();
    draw();
  });
  draw();
})();
