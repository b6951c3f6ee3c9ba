// Drawing that the dashboard and the evaluation report share. Strings only ever become text nodes or
// attribute values, so markup in a text or a label stays text.
"use strict";

const MODEL_NAMES = new Map([["blend", "blend"], ["naive_bayes", "naive Bayes"], ["perceptron", "perceptron"]]);
const MODEL_COLOURS = ["blue", "amber", "violet", "pink"];
const LABEL_COLOURS = ["blue", "amber", "violet", "cyan", "pink", "olive", "green", "red"];
const MOOD_COLOURS = new Map([["positive", "green"], ["pos", "green"], ["negative", "red"], ["neg", "red"], ["neutral", "slate"]]);

const byId = id => document.getElementById(id);
const whole = number => Math.round(number).toLocaleString("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const percent = (share, digits = 0) => `${(share * 100).toFixed(digits)}%`;
const sum = numbers => numbers.reduce((total, number) => total + number, 0);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "colour") node.style.setProperty("--colour", `var(--${value})`);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat());
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const clipped = (text, tag = "span") => html(tag, { class: "clip", title: text }, text);
const key = (name, colour, ...rest) => html("span", { class: "key", colour }, clipped(name), ...rest);
const bar = (name, share, colour, note = "") =>
  html("div", { class: "bar", colour, "--share": share }, clipped(name), html("small", {}, note));
const figure = (name, value, note) =>
  html("div", { class: "figure" }, html("span", {}, name), html("b", {}, value), clipped(note, "small"));
const showEmpty = (host, message) => host.replaceChildren(html("p", { class: "empty" }, message));

const labelColours = new Map();
function labelColour(label) {
  const mood = MOOD_COLOURS.get(label.toLowerCase());
  if (mood) return mood;
  if (!labelColours.has(label)) labelColours.set(label, LABEL_COLOURS[labelColours.size % LABEL_COLOURS.length]);
  return labelColours.get(label);
}

/** Round numbers that enclose low to high, in about `count` steps. */
function ticks(low, high, count) {
  const rough = (high - low || 1) / count, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  const first = Math.floor(low / step + 1e-9), last = Math.max(Math.ceil(high / step - 1e-9), first + 1);
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

/** Ticks that fit these series of shares. */
function shareTicks(series) {
  const shares = series.flatMap(({ values }) => values).filter(share => share !== null);
  return ticks(Math.max(0, Math.min(...shares) - 0.03), Math.min(1, Math.max(...shares) + 0.03), 5);
}

/**
 * Lines, or stacked bands, over `xs`. A series is {name, colour, values, style}; a null value is passed over.
 * The legend reads out the values under the pointer, or else the last.
 */
function drawChart(host, { xs, series, yTicks, xFormat, yFormat, readout = yFormat, stacked = false, marks = [] }) {
  const legend = html("div", { class: "legend" });
  const plot = svg("svg", { role: "img", "aria-label": series.map(({ name }) => name).join(", ") });
  host.replaceChildren(legend, plot);
  const { width, height } = plot.getBoundingClientRect();
  const left = 40, right = width - 4, top = 8, bottom = height - 20;
  const x = value => left + (right - left) * (value - xs[0]) / (xs.at(-1) - xs[0] || 1);
  const y = value => bottom - (bottom - top) * (value - yTicks[0]) / (yTicks.at(-1) - yTicks[0]);
  const trace = values => values.flatMap((value, at) => value === null ? [] : [[x(xs[at]), y(value)]]);
  const upright = (at, style) => svg("line", { class: style, x1: at, x2: at, y1: top, y2: bottom });

  for (const tick of yTicks) {
    plot.append(svg("line", { class: "rule", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
      svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, yFormat(tick)));
  }
  const steps = width > 600 ? 4 : 2;
  for (let step = 0; step <= steps; step++) {
    const value = xs[0] + (xs.at(-1) - xs[0]) * step / steps;
    const anchor = step === 0 ? "start" : step === steps ? "end" : "middle";
    plot.append(svg("text", { x: x(value), y: height - 4, "text-anchor": anchor }, xFormat(value)));
  }
  let floor = xs.map(() => 0);
  for (const { colour, values, style = "" } of series.toReversed()) {
    if (stacked) {
      const under = values.map((value, at) => value === null ? null : floor[at]);
      floor = values.map((value, at) => value === null ? null : floor[at] + value);
      plot.append(svg("polygon", { class: "band", colour, points: [...trace(floor), ...trace(under).reverse()].join(" ") }));
      continue;
    }
    const points = trace(values);
    if (style.includes("filled")) {
      plot.append(svg("polygon", { class: "wash", colour, points: [[left, bottom], ...points, [right, bottom]].join(" ") }));
    }
    plot.append(svg("polyline", { class: `curve ${style}`, colour, points: points.join(" ") }));
    if (points.length <= 10 && style !== "guide") {
      plot.append(...points.map(([cx, cy]) => svg("circle", { class: "point", colour, cx, cy, r: 3 })));
    }
  }
  const marked = marks.filter(mark => mark >= xs[0]).map(mark => Math.min(x(mark), right));
  plot.append(...marked.map(at => upright(at, "mark")));
  if (marked.length) {
    const at = marked.at(-1), onLeft = at > right - 40;
    plot.append(svg("text", { class: "mark-name", x: at + (onLeft ? -4 : 4), y: top + 12, "text-anchor": onLeft ? "end" : "start" }, "drift"));
  }

  function read() {
    plot.querySelector(".cursor")?.remove();
    const pointed = host.pointerAt === undefined ? null : xs.findIndex(value => x(value) >= host.pointerAt);
    legend.replaceChildren(...series.map(({ name, colour, values, style }) => {
      const value = pointed === null ? values.findLast(value => value !== null) : values.at(pointed);
      return key(name, colour, html("b", {}, style === "guide" || value == null ? "" : readout(value)));
    }));
    if (pointed !== null) plot.append(upright(x(xs.at(pointed)), "cursor"));
  }
  // The pointer's place is kept on the host, which outlives each redrawing.
  host.onpointermove = event => { host.pointerAt = event.clientX - host.getBoundingClientRect().left; read(); };
  host.onpointerleave = () => { host.pointerAt = undefined; read(); };
  read();
}

/** Cells are shaded by their share of the row. With many labels, columns go by number. */
function drawMatrix(host, { labels, counts, support, hidden }) {
  const dense = labels.length > 5, roomy = host.clientWidth - 170 > labels.length * 18;
  const cell = (count, row, column) => {
    const share = count / (support[row] || 1);
    const text = !dense ? [html("b", {}, percent(share)), html("small", {}, compact(count))]
      : roomy && share >= 0.005 ? (share * 100).toFixed() : "";
    const title = `${labels[row]}, answered as ${labels[column]}: ${whole(count)}`;
    return html("td", { colour: row === column ? "blue" : "red", "--share": Math.sqrt(share), title }, text);
  };
  const heads = labels.map((label, at) => dense ? html("th", { title: label }, roomy ? at + 1 : "") : clipped(label, "th"));
  const rows = counts.map((row, at) =>
    html("tr", {}, clipped(dense ? `${at + 1}. ${labels[at]}` : labels[at], "th"), row.map((count, column) => cell(count, at, column))));
  const height = `${Math.max(16, Math.min(90, 210 / labels.length))}px`;
  host.replaceChildren(
    html("table", { class: dense ? "matrix dense" : "matrix", "--cell": height }, html("tr", {}, html("th", {}), heads), rows),
    html("small", {}, hidden ? `The ${labels.length} commonest of ${labels.length + hidden} labels, in percent of each row.` : ""));
}

function drawFeatures(host, labels) {
  host.replaceChildren(html("div", { class: "cards" }, labels.map(({ label, count, features }) => {
    const colour = labelColour(label), strongest = Math.max(...features.map(([, strength]) => strength));
    return html("div", {}, html("h3", {}, key(label, colour), html("small", { title: "Events learned" }, compact(count))),
      features.map(([spelling, strength]) => bar(spelling, strength / strongest, colour)));
  })));
}
