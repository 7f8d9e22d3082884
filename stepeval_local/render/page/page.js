// The URL is the page's only state: each control changes it, and the page is drawn from it.

const PAGE = 50;
const form = byId("filters");
const state = () => new URLSearchParams(location.hash.slice(1));
const tests = new Map(); // By menu name, a function that says whether a case fits a choice.
let isTyping = false;

function addressWith(changes) {
  const next = state();
  for (const [name, value] of Object.entries(changes)) {
    if (value) next.set(name, value);
    else next.delete(name);
  }
  return `#${next}`;
}

function addMenu(name, all, choices, fits) {
  const menu = Object.assign(element("select", ""), { id: name, name, ariaLabel: name });
  for (const [value, text] of [["", all], ...choices]) menu.add(new Option(text, value));
  form.append(menu);
  tests.set(name, fits);
}

function matching(chosen) {
  const active = [...tests].map(([name, fits]) => [chosen.get(name), fits]).filter(([value]) => value);
  const isFound = searchFor(chosen.get("search") ?? "");
  return report.cases.filter((item) => active.every(([value, fits]) => fits(item, value)) && isFound(item));
}

function draw() {
  const chosen = state();
  const hrefOf = (item) => addressWith({ case: addressOf(item) });
  const open = chosen.has("case") && report.cases.find((item) => addressOf(item) === chosen.get("case"));
  [byId("overview").hidden, byId("goal").hidden] = [Boolean(open), !open];
  byId("goal").replaceChildren(...(open ? sideBySide(open, hrefOf, addressWith({ case: "" })) : []));
  for (const control of form.elements) control.value = chosen.get(control.name) ?? "";

  const matches = matching(chosen);
  const pages = Math.max(1, Math.ceil(matches.length / PAGE));
  const page = Math.min(pages, Math.max(1, parseInt(chosen.get("page")) || 1));
  const shown = open ? [] : matches.slice((page - 1) * PAGE, page * PAGE);
  byId("cases").replaceChildren(...shown.map((item) => card(item, hrefOf(item))));
  const [found, all] = [matches, report.cases].map((list) => list.length.toLocaleString("en"));
  byId("count").textContent = `${found} of ${all}`;
  byId("page").textContent = `${page} / ${pages}`;
  for (const [id, to] of Object.entries({ first: 1, previous: page - 1, next: page + 1, last: pages })) {
    byId(id).disabled = to === page || to < 1 || to > pages;
    byId(id).onclick = () => go({ page: to > 1 ? to : "" });
  }
}

// Consecutive keystrokes share one history entry, so that Back undoes the whole search.
function go(changes, typed = false) {
  history[typed && isTyping ? "replaceState" : "pushState"](null, "", addressWith(changes));
  isTyping = typed;
  draw();
  if (byId("list").getBoundingClientRect().top < 0) byId("list").scrollIntoView();
}

function followLink(event) {
  const target = event.target.closest("a");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", target.href);
  isTyping = false;
  draw();
  byId(state().has("case") ? "goal" : "list").scrollIntoView();
}

document.title = `${report.runs.map((run) => run.name).join(", ")}: StepEval report`;
byId("headlines").append(element("div", "", report.runs.map(headline)));
byId("notes").append(...listItems(report.notes));
if (report.wide) byId("wide").append(table(report.wide));
byId("chart").append(chart(report.chart));

addMenu("verdict", "All verdicts", Object.entries(VERDICTS), (item, value) => item.verdict === value);
report.dimensions.forEach(({ name, values }, at) => {
  const menu = name === "run" && !tests.has(name) ? name : `by.${name}`;
  const choices = values.map((value) => [value, value]);
  if (!tests.has(menu)) addMenu(menu, `Any ${name}`, choices, (item, value) => report.parts[item.part][at] === value);
});
if (report.labels) {
  const notes = element("ul", "notes", listItems(report.labels.notes));
  byId("labels").append(element("h2", "", "Verdicts compared with the labels"), notes);
  if (report.labels.confusion) byId("labels").append(table(report.labels.confusion));
  const choices = [["disagrees", "Disagrees with the label"], ["any", "Has a label"]];
  addMenu("label", "With or without a label", choices, (item, value) => (value === "any" ? item.label : disagrees(item)));
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => go({ [target.name]: target.value, page: "" }, target.id === "search"));
document.addEventListener("click", followLink);
addEventListener("popstate", () => {
  isTyping = false;
  draw();
});
draw();
if (location.hash && !state().has("case")) byId("list").scrollIntoView();
