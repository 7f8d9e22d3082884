"use strict";

// Only this many cases are drawn at a time, which keeps a large report quick.
const PAGE = 50;
const VERDICTS = { no_failure: "No failure", has_failure: "Has failure", error: "Error" };

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
let matches = [];

// Strings become text nodes, so nothing in a case is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

function headline({ name, rate, text }) {
  const about = element("div", "", element("h3", "", name), text);
  return element("div", "headline", element("span", "rate", rate), about);
}

function bar({ name, vpr, interval, label, judged }) {
  const track = element("div", "track");
  if (interval) {
    const [range, point] = [element("span", "interval"), element("span", "point")];
    range.style.left = `${100 * interval[0]}%`;
    range.style.width = `${100 * (interval[1] - interval[0])}%`;
    point.style.left = `${100 * vpr}%`;
    track.append(range, point);
  }
  const figures = element("span", "figures", `${label}, n = ${judged.toLocaleString("en")}`);
  return element("div", "bar", element("span", "", name), track, figures);
}

function axis() {
  const ticks = [0, 25, 50, 75, 100].map((tick) => element("span", "", `${tick}%`));
  return element("div", "bar", element("span", ""), element("div", "axis", ticks));
}

function side(title, item, which) {
  const cited = new Set(item.failures.flatMap((failure) => failure[which]));
  const steps = item[which].map((step, at) => element("li", cited.has(at + 1) ? "cited" : "", step));
  const list = steps.length ? element("ol", "", steps) : element("p", "origin", "No steps");
  return element("div", which, element("h4", "", title), list);
}

function failureLine(failure) {
  const cites = ["reference", "candidate"]
    .filter((which) => failure[which].length)
    .map((which) => `${which} ${failure[which].join(", ")}`);
  return element("p", "failure", failure.text + (cites.length ? ` (${cites.join("; ")})` : ""));
}

function card(item) {
  const origin = [item.id, report.groups[item.group].name].filter(Boolean).join(" \u00b7 ");
  return element(
    "article",
    "",
    element("span", `verdict ${item.verdict}`, VERDICTS[item.verdict]),
    element("h3", "", item.goal),
    element("div", "origin", origin),
    element("p", "", item.reasoning),
    item.raw && element("pre", "", item.raw),
    item.failures.map(failureLine),
    element("div", "sides", side("Reference", item, "reference"), side("Candidate", item, "candidate")),
  );
}

function searchText(item) {
  const failures = item.failures.map((failure) => failure.text);
  const parts = [item.id, item.goal, item.reasoning, item.reference, item.candidate, failures];
  return (item.text ??= parts.flat().join("\n").toLowerCase());
}

function showMore() {
  const shown = byId("cases").childElementCount;
  byId("cases").append(...matches.slice(shown, shown + PAGE).map(card));
  byId("more").hidden = shown + PAGE >= matches.length;
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [verdict, group] = [byId("verdict").value, byId("group").value];
  matches = report.cases.filter(
    (item) =>
      (!verdict || item.verdict === verdict) &&
      (!group || item.group === Number(group)) &&
      words.every((word) => searchText(item).includes(word)),
  );
  const [found, all] = [matches, report.cases].map((list) => list.length.toLocaleString("en"));
  byId("count").textContent = `${found} of ${all}`;
  byId("cases").replaceChildren();
  showMore();
}

document.title = `${report.title}: StepEval report`;
byId("headlines").append(...report.headlines.map(headline));
byId("notes").append(...report.notes.map((note) => element("li", "", note)));
byId("chart").append(element("div", "", report.groups.map(bar), axis()));
report.groups.forEach((group, index) => byId("group").add(new Option(group.name, index)));
byId("search").addEventListener("input", filter);
for (const id of ["verdict", "group"]) byId(id).addEventListener("change", filter);
byId("more").addEventListener("click", showMore);
filter();
