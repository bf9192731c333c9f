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

  // A canvas cannot read a light-dark() custom property, so a temporary element resolves it.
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

  function showTip(plot, tip, { series, times, releases }, format) {
    const { idx, left } = plot.cursor;
    tip.hidden = idx == null;
    if (tip.hidden) return;
    const lines = series.map(([label, , values]) => `${label}: ${values[idx] == null ? "nothing ran" : format(values[idx])}`);
    const moment = new Date(plot.data[0][idx] * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
    const started = releases.filter(([, at]) => at >= times[idx] && at < times[idx] + times[1] - times[0]);
    tip.textContent = [moment, ...lines, ...started.map(([name]) => `Release ${name} started`)].join("\n");
    tip.style.left = `${left > plot.over.clientWidth / 2 ? left - tip.offsetWidth - 12 : left + 12}px`;
  }

  // The newest release is labelled first. An older label is left out if it would overlap.
  function markReleases(plot, { times, releases }, font) {
    const { ctx, bbox } = plot;
    const scale = uPlot.pxRatio;
    ctx.save();
    Object.assign(ctx, { strokeStyle: colour("accent"), fillStyle: colour("accent"), lineWidth: scale, font: `${11 * scale}px ${font}`, textAlign: "left", textBaseline: "bottom" });
    ctx.setLineDash([4 * scale, 3 * scale]);
    let free = bbox.left + bbox.width + 12 * scale;
    for (const [name, at] of releases.toReversed()) {
      // A bucket is drawn around its start, so a time within it lies half a step further left.
      const x = plot.valToPos(at - (times[1] - times[0]) / 2, "x", true);
      ctx.beginPath();
      ctx.moveTo(x, bbox.top);
      ctx.lineTo(x, bbox.top + bbox.height);
      ctx.stroke();
      const label = name.length > 16 ? `${name.slice(0, 15)}…` : name;
      const { width } = ctx.measureText(label);
      const left = Math.min(x - width / 2, free - width);
      if (left + width < x) continue;
      ctx.fillText(label, left, bbox.top - 2 * scale);
      free = left - 6 * scale;
    }
    ctx.restore();
  }

  const chartOf = (element) => JSON.parse(element.dataset.chart);
  const bars = uPlot.paths.bars({ size: [0.75, 24] });

  // Counts are stacked with the last series lowest: each bar is drawn over a taller one.
  function columns({ unit, times, series }) {
    const values = series.map(([, , each]) => each);
    if (unit !== "count") return [times, ...values];
    return [times, ...values.map((_, from) => times.map((_, at) => values.slice(from).reduce((sum, each) => sum + each[at], 0)))];
  }

  function create(element, { unit, series }, data) {
    const counting = unit === "count";
    const tip = Object.assign(document.createElement("div"), { className: "chart-tip", hidden: true });
    const halfStep = (data[0][1] - data[0][0]) / 2;
    const muted = colour("muted");
    const font = getComputedStyle(element).fontFamily;
    const axis = { stroke: muted, font: `11px ${font}`, ticks: { show: false } };
    const plot = new uPlot(
      {
        width: element.clientWidth,
        height: element.clientHeight,
        padding: [18, 16, 0, 0],
        legend: { show: false },
        cursor: { y: false, points: { show: false }, drag: { x: false }, sync: { key: "charts" } },
        scales: {
          x: { range: (plot, first, last) => [first - halfStep, last + halfStep] },
          y: { range: (plot, low, high) => [0, Math.max(high * 1.1, counting ? 2 : 0.002)] },
        },
        axes: [
          { ...axis, grid: { show: false }, size: 28, space: 64, values: axisTimes },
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
            fill: counting ? colour(tone, tone === "good" ? 0.55 : 1) : series.length === 1 ? colour(tone, 0.12) : undefined,
            width: counting ? 0 : 1.5,
            ...(counting && { paths: bars }),
            // A value with a gap on both sides is on no line, so it gets a point.
            points: { show: false, size: 4, fill: colour(tone), filter: (plot, place) => (counting ? null : isolatedPoints(plot.data[place])) },
          })),
        ],
        hooks: {
          draw: [(plot) => markReleases(plot, chartOf(element), font)],
          setCursor: [(plot) => showTip(plot, tip, chartOf(element), counting ? (count) => count.toLocaleString() : duration)],
        },
      },
      data,
      element,
    );
    plot.over.append(tip);
    return plot;
  }

  const isolatedPoints = (values) => [...values.keys()].filter((at) => values[at] != null && values[at - 1] == null && values[at + 1] == null);

  const sizes = new ResizeObserver((entries) => {
    for (const { target } of entries) drawn.get(target)?.setSize({ width: target.clientWidth, height: target.clientHeight });
  });

  function draw() {
    for (const element of document.querySelectorAll("[data-chart]")) {
      const chart = chartOf(element);
      const data = columns(chart);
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
