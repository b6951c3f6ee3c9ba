"use strict";

const SHARE_SAMPLE = 200;  // Predictions behind each point, where the stream is too slow to fill it alone.
const SHARE_REACH = 30;    // The most periods that a point may gather them from.
const FEATURE_CARDS = 8;
const RATE_SECONDS = 5;

let span = "5m";
let features = [];
let shownDead = -1;
let questions = 0;

const megabytes = bytes => `${whole(Math.ceil(bytes / 2 ** 20))} MB`;
const large = number => number < 1e6 ? whole(number) : compact(number);
const age = seconds => seconds < 100 ? `${whole(seconds)} s` : seconds < 6000 ? `${whole(seconds / 60)} min` : `${whole(seconds / 3600)} h`;
const clock = (seconds, exact = span === "5m") =>
  new Date(seconds * 1000).toLocaleTimeString([], { hourCycle: "h23", timeStyle: exact ? "medium" : "short" });

async function ask(path, options) {
  // Built on the origin, since fetch refuses an address that has a password in it.
  const reply = await fetch(new URL(path, location.origin + location.pathname), { ...options, signal: AbortSignal.timeout(10000) });
  if (!reply.ok) throw new Error((await reply.json().catch(() => ({}))).error ?? reply.statusText);
  return reply.json();
}

function showFigures({ history, totals, lag, accuracy, model, checkpoint_age }) {
  const rates = history.rate.slice(-Math.ceil(RATE_SECONDS / history.step));
  byId("figures").replaceChildren(
    figure("Events a second", large(sum(rates) / (rates.length || 1)), `${large(totals.events ?? 0)} since the start`),
    figure("Lag", large(lag.input), `and ${large(lag.lessons)} on the lessons log`),
    figure("Accuracy", "blend" in accuracy ? percent(accuracy.blend, 1) : "–", "on the latest labels"),
    figure("Learned", model ? large(model.learned) : "–", model ? `${whole(model.labels)} labels, ${large(totals.late ?? 0)} came late` : ""),
    figure("Features", model ? large(model.features) : "–", model ? `${megabytes(model.bytes)} of ${megabytes(model.limit)}` : ""),
    figure("Checkpoint", totals.checkpoints ? age(checkpoint_age) : "–", totals.checkpoints ? "since the last" : "none yet in this run"));
}

function showShares({ times, predictions, labels }) {
  if (!labels.length || times.length < 2) return showEmpty(byId("shares"), "Waiting for predictions. They begin after the first label.");
  const starts = predictions.map((_, end) => {
    let start = end, gathered = predictions[end];
    while (start > 0 && end - start < SHARE_REACH && gathered < SHARE_SAMPLE) gathered += predictions[--start];
    return start;
  });
  const gather = counts => starts.map((start, end) => sum(counts.slice(start, end + 1)));
  const totals = gather(predictions);
  const shares = counts => gather(counts).map((count, at) => predictions[at] ? count / totals[at] : null);
  const height = ({ colour }) => colour === "green" ? 0 : colour === "red" ? 2 : 1;
  const series = labels.map(([name, counts]) => ({ name, colour: labelColour(name), values: shares(counts) }))
    .sort((one, other) => height(one) - height(other));
  const others = predictions.map((total, at) => total - sum(labels.map(([, counts]) => counts[at])));
  const tallest = 1 - Math.min(...shares(others).filter(share => share !== null));
  byId("shares-note").textContent = sum(others) ? `share of predictions, for the ${labels.length} commonest labels` : "share of predictions";
  drawChart(byId("shares"), { xs: times, series, stacked: true, yTicks: ticks(0, tallest, 5), xFormat: clock, yFormat: percent });
}

function showAccuracy({ times, accuracy }, drifts) {
  if (accuracy.blend.every(value => value === null)) return showEmpty(byId("accuracy"), "Waiting for labels.");
  const series = [...MODEL_NAMES].map(([model, name], at) =>
    ({ name, colour: MODEL_COLOURS[at], values: accuracy[model], style: at ? "" : "lead" }));
  drawChart(byId("accuracy"), {
    xs: times, series, yTicks: shareTicks(series), marks: drifts.map(({ time }) => time),
    xFormat: clock, yFormat: percent, readout: share => percent(share, 1),
  });
}

function showFlow(id, name, colour, times, values) {
  if (times.length < 2) return showEmpty(byId(id), `Measuring ${name}…`);
  const series = [{ name, colour, values, style: "filled" }];
  drawChart(byId(id), { xs: times, series, yTicks: ticks(0, Math.max(2, ...values), 2), xFormat: clock, yFormat: compact, readout: whole });
}

function showDead({ count, recent }) {
  if (count === shownDead) return;  // Redrawing would drop a selection that someone is about to copy.
  shownDead = count;
  byId("dead-count").textContent = count ? `${whole(count)} in all, newest first` : "";
  if (!count) return showEmpty(byId("dead"), "None. Every record could be used.");
  byId("dead").replaceChildren(...recent.map(({ time, cause, detail, position, excerpt }) =>
    html("div", { class: "letter" }, html("b", {}, cause), html("small", {}, `${clock(time, true)} at ${position}`),
      html("div", {}, detail), clipped(excerpt, "code"))));
}

function showFeatures() {
  const wanted = byId("filter").value.toLowerCase();
  const matching = features.filter(({ label }) => label.toLowerCase().includes(wanted));
  byId("filter").hidden = features.length <= FEATURE_CARDS && !wanted;
  // By name, so that cards do not swap places as their counts pass each other.
  const shown = matching.slice(0, FEATURE_CARDS).sort((one, other) => one.label.localeCompare(other.label));
  if (shown.length) drawFeatures(byId("features"), shown);
  else showEmpty(byId("features"), features.length ? "No label has that name." : "Nothing has been learned yet.");
}

function showAnswer({ label, labels, scores, confidence, explanation }) {
  if (label === null) return showEmpty(byId("answer"), "The model has no answer before its first label.");
  const ranked = Object.entries(scores).sort((one, other) => other[1] - one[1]);
  const rival = ranked.find(([name]) => name !== label)?.[0];
  const strongest = Math.max(...explanation.map(([, push]) => Math.abs(push)));
  const pushes = explanation.map(([spelling, push]) =>
    html("span", { class: "push", colour: labelColour(push > 0 ? label : rival ?? label), "--share": Math.abs(push) / strongest },
      html("b", {}, push > 0 ? "+" : "−"), clipped(spelling)));
  const caption = pushes.length ? "For (+) and against (−) this answer" : "None of these words tips the answer yet.";
  byId("answer").replaceChildren(
    html("div", { class: "verdict" }, key(labels ? labels.join(", ") || "no label" : label, labelColour(label)), percent(confidence)),
    ...ranked.slice(0, 3).map(([name, score]) => bar(name, score, labelColour(name), percent(score, 1))),
    html("div", { class: "pushes" }, html("small", {}, caption), pushes));
}

async function tryText() {
  const text = byId("text").value.toWellFormed(), question = ++questions;
  if (!text.trim()) return showEmpty(byId("answer"), "The answer appears as you type.");
  await new Promise(resume => setTimeout(resume, 120));
  if (question !== questions) return;
  try {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ text }) };
    const answer = await ask("predict?explain=true", request);
    if (question === questions) showAnswer(answer);
  } catch (error) {
    if (question === questions) showEmpty(byId("answer"), error.message);
  }
}

function showStatus(status) {
  byId("status").textContent = byId("status").className = status;
  document.title = status === "live" ? "perceptide" : `perceptide: ${status}`;
}

async function refresh() {
  let state, scanned;
  try {
    [state, scanned] = await Promise.all([ask(`dashboard/state?span=${span}`), ask("dashboard/features")]);
  } catch {
    return showStatus("unreachable");
  }
  const { history, confusion } = state;
  showStatus(state.status);
  showFigures(state);
  showShares(history);
  showAccuracy(history, state.drifts);
  showFlow("rate", "events a second", "blue", history.times, history.rate);
  showFlow("lag", "lag", "amber", history.times, history.lag);
  if (sum(confusion.support)) drawMatrix(byId("confusion"), confusion);
  else showEmpty(byId("confusion"), "Waiting for labels.");
  showDead(state.dead);
  if (JSON.stringify(scanned) !== JSON.stringify(features)) {
    features = scanned;
    showFeatures();
    tryText();
  }
}

async function keepRefreshing() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepRefreshing, 1000);
  }
}

function chooseSpan({ target }) {
  if (!target.dataset.span) return;
  span = target.dataset.span;
  for (const button of byId("spans").children) button.ariaPressed = button === target;
  refresh();
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = style.colorScheme = dark ? "light" : "dark";
}

document.documentElement.style.colorScheme = localStorage.theme ?? "";
byId("theme").onclick = switchTheme;
byId("spans").onclick = chooseSpan;
byId("filter").oninput = showFeatures;
byId("text").oninput = tryText;
showFeatures();
tryText();
keepRefreshing();
