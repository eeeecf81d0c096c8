// The error explorer. Its state `s` is stored in the URL fragment, so that the report can link
// to a cell and the back button works. explorer.py describes the data.
"use strict";

const PAGE_SIZE = 60;
const MAX_OPTIONS = 300;
const byId = (id) => document.getElementById(id);
const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const formatPercent = (share) => `${Math.round(100 * share + 1e-9)}%`;

/** Children are nodes or text, so that a label is never read as HTML. */
function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}
const renderWarnings = (texts) =>
  texts.flatMap((text) => [" ", element("span", { class: "mark" }, text)]);

// The data

const sources = [...document.querySelectorAll("script[data-name]")];
const parsed = new Map();

function loadDataset(name) {
  if (!parsed.has(name)) {
    const data = JSON.parse(sources.find((source) => source.dataset.name === name).textContent);
    data.indexById = new Map(data.samples.map((sample, index) => [sample, index]));
    parsed.set(name, data);
  }
  return parsed.get(name);
}

/** Return the method's score for a sample and a class (both indices), or NaN if it has none. */
function getScore(data, method, sample, label) {
  if (!method.bytes) {
    const text = atob(method.scores);
    method.bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) method.bytes[at] = text.charCodeAt(at);
  }
  const at = 2 * (sample * data.classes.length + label);
  return ((method.bytes[at] + 256 * method.bytes[at + 1] || NaN) - 1) / 60000;
}

// The state

const VIEWS = {
  wrong: {
    title: "Errors",
    includes: (s, i) => isWrong(s, s.method, i),
  },
  all: {
    title: "All tested samples",
    includes: (s, i) => s.method.predicted[i] >= 0,
  },
  versus: {
    title: "Errors that another method avoids",
    help: (s) => `${s.method.title} is wrong, and ${s.other.title} is right.`,
    offered: (s) => s.other,
    includes: (s, i) => isWrong(s, s.method, i) && s.other.predicted[i] === s.data.labels[i],
  },
  agreed: {
    title: "Errors that all methods share",
    help: () =>
      "Every method that looked at the sample gives the same wrong answer. " +
      "These are the likeliest errors of the labels, or of the apex.",
    offered: (s) => s.voters.length > 1,
    includes: (s, i) => {
      const [first, ...others] = getVoters(s, i);
      const same = (method) => method.predicted[i] === first.predicted[i];
      return others.length && isWrong(s, first, i) && others.every(same);
    },
  },
  leaked: {
    title: "Leaked test samples",
    help: () => "A copy of the sample, or its person, was in the training set.",
    offered: (s) => s.method?.leaked.length,
    entries: (s) => s.method.leaked.map((i) => ({ i })),
    copies: (s, { i }) =>
      s.data.leaks.flatMap(([sample, name, other, kind]) => {
        if (sample === s.data.samples[i]) return [[name, other, kind]];
        return name === s.data.name && other === s.data.samples[i] ? [[name, sample, kind]] : [];
      }),
  },
  copies: {
    title: "Copies that the audit found",
    help: () => "Each sample is followed by its copy.",
    offered: (s) => s.data.leaks.length,
    entries: (s) =>
      s.data.leaks.map(([id, ...copy]) => ({ i: s.data.indexById.get(id), id, copy })),
    copies: (s, { copy }) => [copy],
  },
  excluded: {
    title: "Excluded samples",
    help: () => "A sample without a face shows the first frame of its file, if that can be read.",
    offered: (s) => s.data.excluded.length || !s.method,
    entries: (s) =>
      s.data.excluded.map(([id, stage, reason]) => ({
        i: s.data.indexById.get(id),
        id,
        remark: `${stage}: ${reason}`,
      })),
  },
};

const confidence = (s, i) =>
  s.method?.predicted[i] >= 0 ? getScore(s.data, s.method, i, s.method.predicted[i]) : NaN;
const getVoters = (s, i) => s.voters.filter((method) => method.predicted[i] >= 0);
const countErrors = (s, i) => s.voters.filter((method) => isWrong(s, method, i)).length;
const ORDERS = {
  confident: { title: "Most confident first", scored: true, key: (s, i) => -confidence(s, i) },
  unsure: { title: "Least confident first", scored: true, key: confidence },
  hardest: { title: "Wrong in most methods first", key: (s, i) => -countErrors(s, i) },
  listed: { title: "As in the dataset", key: () => 0 },
};

function isWrong(s, method, i) {
  return method.predicted[i] >= 0 && method.predicted[i] !== s.data.labels[i];
}

function readState(query) {
  const pick = (items, key) => items.find((item) => item.name === query.get(key)) ?? items[0];
  const named = (table) => Object.entries(table).map(([name, item]) => ({ name, ...item }));
  const s = { query };
  s.datasets = sources.map((source) => source.dataset).sort((a, b) => !+a.runs - !+b.runs);
  s.data = loadDataset(pick(s.datasets, "dataset").name);
  s.protocol = pick(s.data.protocols, "protocol");
  s.methods = s.protocol?.methods ?? [];
  s.method = pick(s.methods, "method");
  s.others = s.methods.filter((method) => method !== s.method);
  s.other = pick(s.others, "other");
  s.voters = s.methods.filter((method) => !method.isBaseline);
  s.views = named(VIEWS).filter((view) => (view.offered ? view.offered(s) : s.method));
  s.view = pick(s.views, "show");
  s.orders = named(ORDERS).filter((order) => !order.scored || s.method?.scores);
  s.order = pick(s.orders, "sort");
  s.label = s.data.classes.indexOf(query.get("label"));
  s.predicted = s.method ? s.data.classes.indexOf(query.get("predicted")) : -1;
  return s;
}

/** Return the URL fragment with `changes` applied; a null value removes its key. */
function buildHash(s, changes) {
  const query = new URLSearchParams(s.query);
  query.delete("page");
  for (const [key, value] of Object.entries(changes)) {
    value === null ? query.delete(key) : query.set(key, value);
  }
  return `#${query}`;
}

/** Return a predicate for the sample id and column filters, which also apply to the matrix. */
function makeFilter(s) {
  const text = (s.query.get("sample") ?? "").toLowerCase();
  const tests = s.data.columns
    .filter((column) => s.query.has(`by.${column.name}`))
    .map((column) => [column.codes, column.values.indexOf(s.query.get(`by.${column.name}`))]);
  return (i, id = s.data.samples[i]) =>
    tests.every(([codes, code]) => codes[i] === code) && (!text || id.toLowerCase().includes(text));
}

function listEntries(s) {
  const scope = makeFilter(s);
  const listed =
    s.view.entries?.(s) ??
    s.data.samples.flatMap((_, i) => (s.view.includes(s, i) ? [{ i }] : []));
  const kept = listed.filter(
    ({ i, id }) =>
      scope(i, id) &&
      (s.label < 0 || s.data.labels[i] === s.label) &&
      (s.predicted < 0 || s.method.predicted[i] === s.predicted),
  );
  for (const entry of kept) {
    const key = s.order.key(s, entry.i);
    entry.key = Number.isNaN(key) ? Number.MAX_VALUE : key;
  }
  return kept.sort((a, b) => a.key - b.key);
}

// The page

function renderFilters(s) {
  const field = (title, control, changes) => {
    control.onchange = () => (location.hash = buildHash(s, changes(control)));
    return element("label", {}, element("span", {}, title), control);
  };
  /** An option named null stands for no filter. */
  const makeMenu = (title, key, options, chosen, also = {}) => {
    const nodes = options.map((option) => element("option", {}, option.title ?? option.name));
    const select = element("select", { name: key }, ...nodes);
    select.selectedIndex = options.findIndex((option) => option.name === chosen);
    return field(title, select, () => ({ [key]: options[select.selectedIndex].name, ...also }));
  };
  const makeTextFilter = (title, key, placeholder) => {
    const value = s.query.get(key) ?? "";
    const input = element("input", { name: key, type: "search", value, placeholder });
    return field(title, input, () => ({ [key]: input.value || null }));
  };
  const makeValueFilter = (title, key, values) => {
    if (values.length > MAX_OPTIONS) return makeTextFilter(title, key, `such as ${values.at(-1)}`);
    const options = values.map((name) => ({ name, title: name || "(empty)" }));
    return makeMenu(title, key, [{ name: null, title: "any" }, ...options], s.query.get(key));
  };
  const resetFilters = Object.fromEntries(
    [...s.query.keys()].filter((key) => !["dataset", "method"].includes(key)).map((k) => [k, null]),
  );
  return [
    s.datasets.length > 1 && makeMenu("Dataset", "dataset", s.datasets, s.data.name, resetFilters),
    s.protocol && makeMenu("Protocol", "protocol", s.data.protocols, s.protocol.name),
    s.method && makeMenu("Method", "method", s.methods, s.method.name),
    makeMenu("Show", "show", s.views, s.view.name, { label: null, predicted: null }),
    s.view.name === "versus" && makeMenu("Other method", "other", s.others, s.other.name),
    s.method && makeMenu("Order", "sort", s.orders, s.order.name),
    makeValueFilter("Label", "label", s.data.classes),
    s.method && makeValueFilter("Predicted", "predicted", s.data.classes),
    ...s.data.columns.map(({ name, values }) => makeValueFilter(name, `by.${name}`, values)),
    makeTextFilter("Sample id", "sample", "any part of it"),
  ].filter(Boolean);
}

function renderMatrix(s) {
  if (!s.method) return [];
  const { classes, labels } = s.data;
  const scope = makeFilter(s);
  const counts = classes.map(() => classes.map(() => 0));
  s.method.predicted.forEach((predicted, i) => {
    if (predicted >= 0 && scope(i)) counts[labels[i]][predicted]++;
  });
  const rows = counts.map((row, label) => {
    const total = row.reduce((sum, count) => sum + count);
    const cells = row.map((count, predicted) => {
      const chosen = label === s.label && predicted === s.predicted;
      const cell = { label: classes[label], predicted: classes[predicted] };
      const changes = chosen ? { label: null, predicted: null } : { ...cell, show: "all" };
      const href = buildHash(s, changes);
      const title = `${cell.label} taken for ${cell.predicted}`;
      const link = count && element("a", { href, title, "aria-current": chosen }, `${count}`);
      return element("td", { style: `--share:${count / (total || 1)}` }, link);
    });
    const name = element("span", { title: classes[label] }, classes[label]);
    return element("tr", {}, element("th", { scope: "row" }, name), ...cells);
  });
  const heads = classes.map((name) => element("th", {}, element("span", { title: name }, name)));
  const table = element(
    "table",
    { class: "matrix" },
    element("thead", {}, element("tr", {}, element("td"), ...heads)),
    element("tbody", {}, ...rows),
  );
  const warnings = renderWarnings(s.method.warnings);
  return [
    element("figcaption", {}, element("b", {}, s.method.title), ...warnings),
    element("div", { class: "scroll" }, table),
    element("p", { class: "quiet" }, "Labels in rows, predictions in columns. Choose a cell."),
  ];
}

function renderImage(data, i) {
  const src = data.thumbnails[i];
  return src ? element("img", { src, alt: data.samples[i] }) : element("i", {}, "no picture");
}

function renderPrediction(s, method, i) {
  const predicted = method.predicted[i];
  const probability = getScore(s.data, method, i, predicted);
  const suffix = Number.isNaN(probability) ? "" : ` ${formatPercent(probability)}`;
  const text = s.data.classes[predicted] + suffix;
  return element("b", { class: isWrong(s, method, i) ? "wrong" : "right" }, text);
}

function renderDetails(s, i) {
  const line = (name, value) => element("tr", {}, element("th", {}, name), element("td", {}, value));
  const table = (caption, lines) =>
    lines.length && element("table", {}, element("caption", {}, caption), ...lines);
  const scores = s.data.classes
    .map((name, label) => [name, s.method ? getScore(s.data, s.method, i, label) : NaN])
    .filter(([, value]) => !Number.isNaN(value))
    .sort((a, b) => b[1] - a[1]);
  const answered = s.methods.filter((method) => method.predicted[i] >= 0);
  const columns = s.data.columns.map(({ name, values, codes }) => line(name, values[codes[i]]));
  return [
    table("Scores", scores.map(([name, value]) => line(name, formatPercent(value)))),
    table(
      "Every method",
      answered.map((method) => line(method.title, renderPrediction(s, method, i))),
    ),
    table("Columns", columns),
  ].filter(Boolean);
}

function renderCard(s, entry) {
  const { i, id = s.data.samples[i], remark } = entry;
  const copies = s.view.copies?.(s, entry) ?? [];
  const line = (...parts) => element("div", {}, ...parts);
  const node = element("article", {}, line(renderImage(s.data, i)), element("h3", {}, id));
  if (i !== undefined) {
    const subject = s.data.columns.find((column) => column.name === "subject");
    if (subject) node.append(line(`subject ${subject.values[subject.codes[i]]}`));
    node.append(line("label ", element("b", {}, s.data.classes[s.data.labels[i]])));
    if (s.method?.predicted[i] >= 0) {
      node.append(line("predicted ", renderPrediction(s, s.method, i)));
      if (s.view.name === "versus") {
        node.append(line(`${s.other.title}: `, renderPrediction(s, s.other, i)));
      }
      const voters = getVoters(s, i).length;
      if (voters > 1) node.append(line(`wrong in ${countErrors(s, i)} of ${voters} methods`));
    }
  }
  if (remark) node.append(line(remark));
  for (const [name, sample, kind] of copies.slice(0, 3)) {
    const data = sources.some((source) => source.dataset.name === name) && loadDataset(name);
    const at = data ? data.indexById.get(sample) : undefined;
    const where = name === s.data.name ? "" : ` in ${data.title ?? name}`;
    const label = at === undefined ? "" : `, label ${data.classes[data.labels[at]]}`;
    node.append(line(data && renderImage(data, at)), line(`${kind}${where}: ${sample}${label}`));
  }
  if (copies.length > 3) node.append(line(`and ${copies.length - 3} more`));
  if (i !== undefined) {
    const more = element("details", {}, element("summary", {}, "More"));
    more.addEventListener("toggle", () => more.append(...renderDetails(s, i)), { once: true });
    node.append(more);
  }
  return node;
}

let current;

function render() {
  // A fragment without "=" is a heading's anchor, and does not change the explorer's state.
  if (current && location.hash && !location.hash.includes("=")) return;
  const s = readState(new URLSearchParams(location.hash.replace(/^#([^=]*$)?/, "")));
  const found = listEntries(s);
  const last = Math.max(1, Math.ceil(found.length / PAGE_SIZE));
  const page = Math.min(last, Math.max(1, Math.trunc(s.query.get("page")) || 1));
  const { name: focus, title: cell } = document.activeElement;
  byId("filters").replaceChildren(...renderFilters(s));
  byId("matrix").replaceChildren(...renderMatrix(s));
  const controls = [...document.querySelectorAll("#filters [name], #matrix a")];
  controls.find((node) => (focus ? node.name === focus : cell && node.title === cell))?.focus();

  const noun = s.view.name === "copies" ? "pair" : "sample";
  const warnings = renderWarnings(s.method?.warnings ?? s.data.warnings);
  byId("count").replaceChildren(element("b", {}, formatCount(found.length, noun)), ...warnings);
  byId("help").textContent = `${s.view.help?.(s) ?? ""} ${s.data.note}`;
  const shown = found.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  byId("samples").replaceChildren(...shown.map((entry) => renderCard(s, entry)));
  const makePageLink = (text, to) =>
    to >= 1 && to <= last ? element("a", { href: buildHash(s, { page: to }) }, text) : "";
  const pageLinks = [
    makePageLink("Previous", page - 1),
    ` Page ${page} of ${last} `,
    makePageLink("Next", page + 1),
  ];
  byId("pages").replaceChildren(...(last > 1 ? pageLinks : []));
  if (current && s.query.has("page")) byId("count").scrollIntoView();
  current = s;
}

if (sources.length) {
  byId("filters").onsubmit = (event) => event.preventDefault();
  addEventListener("hashchange", render);
  render();
}
