"use strict";
// Searches the items that reports/items.py wrote. Their text only ever becomes text nodes.
const PAGE = 12;
const byId = (id) => document.getElementById(id);
const [search, phaseChoice, conditionChoice, orderChoice] = ["search", "phase", "condition", "order"].map(byId);
const phases = JSON.parse(byId("evidence").textContent).map(([name, total, cells, items]) => ({ name, total, cells, items }));
let found = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}
const count = (number) => number.toLocaleString("en-US");
const figure = (score) => (Number.isFinite(score) ? String(Number(score.toPrecision(4))) : "unknown");
const mean = (scores) => scores.reduce((sum, score) => sum + (score ?? NaN), 0) / scores.length;
const lowestFirst = (key) => (a, b) => Number.isNaN(key(b)) - Number.isNaN(key(a)) || key(a) - key(b);
const ORDERS = { data: () => 0, lowest: lowestFirst((item) => item.score), differ: lowestFirst((item) => -item.gap) };

function cellsByCondition(phase) {
  const groups = new Map();
  phase.cells.forEach(([condition], cell) => {
    if (!groups.has(condition)) groups.set(condition, []);
    groups.get(condition).push(cell);
  });
  return [...groups].filter(([condition]) => ["", condition].includes(conditionChoice.value));
}

function matching(phase, wanted) {
  const groups = cellsByCondition(phase);
  const cells = groups.flatMap(([, own]) => own);
  return phase.items.flatMap(([id, input, expected, replies, which]) => {
    const given = [...new Set(cells.map((cell) => replies[which[cell]]))];
    const texts = [id, input, expected, ...given.flatMap(([answer, , prompt]) => [answer, prompt ?? ""])];
    if (!cells.length || !texts.some((text) => text.toLowerCase().includes(wanted))) return [];
    const means = groups.map(([, own]) => mean(own.map((cell) => replies[which[cell]][1])));
    const gap = Math.max(...means) - Math.min(...means);
    return [{ phase, groups, id, input, expected, replies, which, score: mean(means), gap }];
  });
}

function answerTable({ phase, groups, replies, which }) {
  const header = ["Condition", "Seeds", "Answer", "Score", "Prompt", "Latent"].slice(0, 2 + replies[0].length);
  const row = (tag, texts) => element("tr", "", ...texts.map((text) => element(tag, "", text)));
  const table = element("table", "", row("th", header));
  for (const [condition, cells] of groups) {
    for (const reply of new Set(cells.map((cell) => which[cell]))) {
      const seeds = cells.filter((cell) => which[cell] === reply).map((cell) => phase.cells[cell][1]);
      const [answer, score, ...asked] = replies[reply];
      table.append(row("td", [condition, seeds.join(", "), answer, figure(score), ...asked]));
    }
  }
  return element("div", "scroll", table);
}

function entry(item) {
  const note = (label, text) => element("span", "", element("small", "", label), element("bdi", "", text));
  const parts = [note(item.phase.name, item.id), note("input", item.input), note("expected", item.expected)];
  const details = element("details", "essential", element("summary", "", ...parts, note("mean score", figure(item.score))));
  details.addEventListener("toggle", () => details.append(answerTable(item)), { once: true });
  return details;
}

function showMore() {
  const list = byId("found");
  list.append(...found.slice(list.children.length, list.children.length + PAGE).map(entry));
  byId("more").hidden = list.children.length === found.length;
}

function update() {
  const chosen = phases.filter((phase) => ["", phase.name].includes(phaseChoice.value));
  const wanted = search.value.trim().toLowerCase();
  found = chosen.flatMap((phase) => matching(phase, wanted)).sort(ORDERS[orderChoice.value]);
  const held = chosen.reduce((sum, phase) => sum + phase.items.length, 0);
  const absent = chosen.reduce((sum, phase) => sum + phase.total, 0) - held;
  const caveat = absent ? ` Another ${count(absent)} are not in this page, and were not searched.` : "";
  byId("tally").textContent = `Found ${count(found.length)} of ${count(held)} items.${caveat}`;
  byId("found").replaceChildren();
  showMore();
}

for (const { name } of phases) phaseChoice.add(new Option(name, name));
for (const name of new Set(phases.flatMap(({ cells }) => cells.map(([condition]) => condition)))) {
  conditionChoice.add(new Option(name, name));
}
byId("controls").addEventListener("input", update);
byId("more").addEventListener("click", showMore);
byId("finder").hidden = false;
update();
