"use strict";
// Whatever comes from a person or from the model enters the page as a text node, and never as markup.
const $ = (selector) => document.querySelector(selector);
const words = JSON.parse($("#words").textContent);
const MOST_SCORES = 20;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.flat().filter((child) => child != null));
  return element;
}
const quoted = (value) => make("bdi", "", String(value));
const figure = (value) => (typeof value === "number" ? value.toFixed(4) : "");
const remark = (text) => make("p", "faint", text);
const verdict = (...content) => make("p", "verdict", ...content);
const scored = (item) => figure(item.score) + (item.confident === false ? ` (${words.unsureShort})` : "");

function table(name, header, rows) {
  const line = (tag, cells) => make("tr", "", cells.map((cell, at) =>
    make(tag, header[at] === words.score ? "number" : "", cell)));
  const body = make("tbody", "", rows.map((cells) => line("td", cells)));
  return make("table", name, make("thead", "", line("th", header)), body);
}

// Offsets count code points, and JavaScript's strings count UTF-16 units. Spans may overlap.
function highlighted(text, spans) {
  const characters = Array.from(text);
  const edges = [...new Set([0, characters.length, ...spans.flatMap((span) => [span.start, span.end])])];
  edges.sort((a, b) => a - b);
  const shown = make("p", "text");
  shown.dir = "auto";
  edges.slice(1).forEach((end, at) => {
    const piece = characters.slice(edges[at], end).join("");
    const over = spans.filter((span) => span.start <= edges[at] && end <= span.end);
    if (!over.length) return shown.append(piece);
    const mark = make("mark", over.length > 1 ? "nested" : "", piece);
    const labels = (some) => some.map((span) => span.label).filter(Boolean).join(" · ");
    const closing = labels(over.filter((span) => span.end === end));
    if (closing) mark.dataset.label = closing;
    mark.title = labels(over);
    shown.append(mark);
  });
  return shown;
}

function bar(score) {
  const filled = make("div");
  filled.style.width = `${100 * Math.min(Math.max(score, 0), 1)}%`;
  return make("div", "bar", filled);
}

// One for each key that a prediction may have, in the order in which they are shown.
const views = {
  label: (label) => verdict(quoted(label)),
  labels(labels, { confident_labels: sure = labels }) {
    const named = labels.flatMap((each) => [", ", quoted(each), sure.includes(each) ? null : ` (${words.unsureShort})`]);
    return verdict(labels.length ? named.slice(1) : words.noLabels);
  },
  answer: (answer, { start, end, score }, text) => [
    verdict(answer === "" ? words.noAnswer : quoted(answer)),
    Number.isInteger(start) ? highlighted(text, [{ start, end }]) : null,
    score == null ? null : remark(`${words.score} ${figure(score)}`),
  ],
  score: (score, prediction) => ("answer" in prediction ? null : verdict(`${words.score} ${figure(score)}`)),
  output: (output) => make("p", "text", quoted(output)),
  confident: (sure) => (typeof sure !== "boolean" ? null :
    make("p", sure ? "confidence good" : "confidence notice", sure ? words.confident : words.unsure)),
  scores(scores) {
    const ranked = Object.entries(scores).sort((a, b) => b[1] - a[1]);
    const rows = ranked.slice(0, MOST_SCORES).map(([label, score]) => [quoted(label), figure(score), bar(score)]);
    const hidden = ranked.length - rows.length;
    return [table("scores", [words.label, words.score, ""], rows), hidden ? remark(words.more.replace("{}", hidden)) : null];
  },
  entities: (entities, _, text) => [
    highlighted(text, entities),
    entities.length ? table("entities", [words.entity, words.label, words.score],
      entities.map((each) => [quoted(each.text), quoted(each.label ?? ""), scored(each)])) : remark(words.noEntities),
  ],
  relations: (relations, prediction, text) => [
    prediction.entities ? null : highlighted(text, relations.flatMap((each) => [each.subject, each.object])
      .map(({ start, end }) => ({ start, end }))),
    relations.length ? table("relations", [words.subject, words.relation, words.object, words.score],
      relations.map((each) => [quoted(each.subject.text), quoted(each.label), quoted(each.object.text), scored(each)]))
      : remark(words.noRelations),
  ],
  hits: (hits) => (hits.length ? table("hits full", [words.score, words.document, words.row],
    hits.map((hit) => [figure(hit.score), quoted((hit.passage ?? hit).text), quoted(hit.id ?? hit.row)]))
    : remark(words.noHits)),
  vector: (vector) => [
    verdict(words.vector.replace("{}", vector.length)), remark(`${vector.slice(0, 8).map(figure).join(", ")}, …`),
  ],
  fields: (fields, _, text) => Object.entries(fields).flatMap(([name, own]) =>
    [make("h3", "", quoted(name)), ...viewsOf(own, text)]),
  ...Object.fromEntries(["empty", "truncated", "unfinished"].map((flag) =>
    [flag, (set) => (set ? make("p", "notice", words[flag]) : null)])),
};

function viewsOf(prediction, text) {
  return Object.keys(views).filter((key) => key in prediction).flatMap((key) => {
    try {
      return views[key](prediction[key], prediction, text) ?? [];
    } catch {
      return [];  // a plug-in may mean something else by this key, and the JSON still shows it
    }
  }).filter(Boolean);
}

// The path, the body, and where the answer holds the prediction.
const requests = {
  search: (text) => ["search", { query: text }, (answer) => answer],
  embed: (text) => ["v1/embeddings", { input: text }, ({ data }) => ({ ...data[0], vector: data[0].embedding })],
  predict(text) {
    const second = $("#second")?.value ?? "";
    const paired = second.trim() || $("form").dataset.second === "needed";
    return ["predict", { inputs: [paired ? [text, second] : text] }, (answer) => answer.predictions[0]];
  },
};

async function answerTo(action, text, signal) {
  const [path, body, predictionIn] = requests[action](text);
  const headers = { "Content-Type": "application/json" };
  if ($("#key")) headers.Authorization = `Bearer ${$("#key").value.trim()}`;
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal });
  const known = { 401: words.wrongKey, 413: words.tooLarge, 429: words.busy, 503: words.busy }[response.status];
  const answer = known ? null : await response.json();
  if (!response.ok) return [make("p", "error bad", known ?? answer.error.message)];
  const shown = viewsOf(predictionIn(answer), text);
  const raw = make("details", "", make("summary", "", "JSON"), make("pre", "", JSON.stringify(answer, null, 2)));
  raw.open = !shown.length;
  return [...shown, raw];
}

let latest = new AbortController();
$("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  latest.abort();  // which also ends the server's work on it
  const { signal } = (latest = new AbortController());
  $("#result").setAttribute("aria-busy", "true");
  const shown = await answerTo((event.submitter ?? $("button")).value, $("#text").value, signal)
    .catch(() => [make("p", "error bad", words.unreachable)]);
  if (signal.aborted) return;
  $("#result").replaceChildren(...shown);
  $("#result").setAttribute("aria-busy", "false");
});
$("form").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("form").requestSubmit();
});
