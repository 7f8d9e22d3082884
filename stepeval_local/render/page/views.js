"use strict";
// Builds the DOM elements for each part of the report.

const VERDICTS = { has_failure: "Has failure", no_failure: "No failure", error: "Error" };
const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);

// Strings become text nodes, so nothing in a case is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

const link = (href, ...children) => Object.assign(element("a", "", ...children), { href });
const listItems = (texts) => texts.map((text) => element("li", "", text));
const disagrees = (item) => Boolean(item.label) && item.label !== item.verdict;
const addressOf = (item) => `${report.runs[item.run].name}:${item.row}`;

function headline({ name, rate, text, unfinished }) {
  const title = element("h3", "", name, unfinished && element("span", "error", " (unfinished)"));
  return element("div", "headline", element("span", "rate", rate), element("div", "", title, text));
}

function table([header, ...rows]) {
  const row = (tag) => (cells) => element("tr", "", cells.map((cell) => element(tag, "", cell)));
  return element("div", "scrolls", element("table", "", row("th")(header), rows.map(row("td"))));
}

function chart(clusters) {
  const series = [...new Set(clusters.flatMap((each) => each.bars.map((one) => one.name)))];
  const hue = (name) => 220 + (clusters.length > 1 ? 137.5 * series.indexOf(name) : 0);
  const cluster = ({ name, bars }) =>
    element("div", "cluster", name && element("h3", "", name), bars.map((one) => bar(one, hue(one.name))));
  const ticks = [0, 25, 50, 75, 100].map((tick) => element("span", "", `${tick}%`));
  const axis = element("div", "bar", element("span", ""), element("div", "axis", ticks));
  return element("div", "", clusters.map(cluster), axis);
}

function bar({ name, vpr, interval, figures }, hue) {
  const track = element("div", "track");
  track.style.setProperty("--hue", hue);
  if (interval) {
    const [range, point] = [element("span", "interval"), element("span", "point")];
    range.style.left = `${100 * interval[0]}%`;
    range.style.width = `${100 * (interval[1] - interval[0])}%`;
    point.style.left = `${100 * vpr}%`;
    track.append(range, point);
  }
  return element("div", "bar", element("span", "name", name), track, element("span", "figures", figures));
}

function procedure(which, steps, failures) {
  const cited = new Set(failures.flatMap((failure) => failure[which]));
  const items = steps.map((step, at) => element("li", cited.has(at + 1) ? "cited" : "", step));
  const list = items.length ? element("ol", "", items) : element("p", "origin", "No steps");
  return element("div", which, element("h4", "", which), list);
}

function failureText(failure) {
  const cites = ["reference", "candidate"]
    .filter((which) => failure[which].length)
    .map((which) => `${which} ${failure[which].join(", ")}`);
  return failure.text + (cites.length ? ` (${cites.join("; ")})` : "");
}

function originText(item) {
  const { name, judge } = report.runs[item.run];
  const groups = report.parts[item.part].slice(report.runs.length > 1 ? 1 : 0);
  const parts = [name, ...groups, item.id || `row ${item.row}`, judge && `judged by ${judge}`];
  return parts.filter(Boolean).join(" \u00b7 ");
}

function labelText(item) {
  if (!item.label) return "";
  return `Label: ${VERDICTS[item.label].toLowerCase()}${disagrees(item) ? ", which disagrees with the verdict" : ""}`;
}

const verdict = (item) => element("span", `verdict ${item.verdict}`, VERDICTS[item.verdict]);

function findings(item) {
  return [
    item.label && element("p", disagrees(item) ? "label disagrees" : "label", labelText(item)),
    element("p", "", item.reasoning),
    item.raw && element("pre", "", item.raw),
    ...item.failures.map((failure) => element("p", "failure", failureText(failure))),
  ];
}

function card(item, href) {
  const { text, reference } = report.goals[item.goal];
  const sides = [procedure("reference", reference, item.failures), procedure("candidate", item.candidate, item.failures)];
  const title = element("h3", "", link(href, text || "(no goal)"));
  const origin = element("div", "origin", originText(item));
  return element("article", "", verdict(item), title, origin, findings(item), element("div", "sides", sides));
}

// Shows a goal's reference beside all of its candidates, with the chosen one first.
function sideBySide(chosen, hrefOf, back) {
  const { text, reference } = report.goals[chosen.goal];
  const others = report.cases.filter((item) => item.goal === chosen.goal && item !== chosen);
  const column = (item) =>
    element(
      "article",
      item === chosen ? "chosen" : "",
      verdict(item),
      element("h3", "", link(hrefOf(item), originText(item))),
      procedure("candidate", item.candidate, item.failures),
      findings(item),
    );
  const left = element("article", "", procedure("reference", reference, chosen.failures));
  const columns = element("div", "columns", left, [chosen, ...others].map(column));
  return [link(back, "\u2039 All cases"), element("h1", "", text), columns];
}
