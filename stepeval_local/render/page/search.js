// Finds cases by their text, ignoring capitals and accents.

const PLAIN = { "\u00df": "ss", "\u00e6": "ae", "\u0153": "oe", "\u00f8": "o", "\u0142": "l", "\u0111": "d", "\u0131": "i", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u201e": '"' };
const NOT_PLAIN = new RegExp(`[\u0300-\u036f${Object.keys(PLAIN).join("")}]`, "g");

function folded(text) {
  const plain = text.normalize("NFKD").toLowerCase().replace(NOT_PLAIN, (letter) => PLAIN[letter] ?? "");
  return plain.replace(/\s+/g, " ");
}

function visibleText(item) {
  const { text, reference } = report.goals[item.goal];
  const said = [VERDICTS[item.verdict], labelText(item), item.reasoning, item.raw, item.failures.map(failureText)];
  return folded([originText(item), text, reference, item.candidate, said].flat(2).join(" | "));
}

// A query that equals an id finds only the cases with that id. In quotes, it is an ordinary phrase.
function searchFor(query) {
  const wanted = query.trim();
  if (wanted && report.cases.some((item) => item.id === wanted)) return (item) => item.id === wanted;
  const terms = [...folded(wanted).matchAll(/"([^"]*)"?|\S+/g)].map(([word, phrase]) => phrase ?? word);
  return (item) => terms.every((term) => (item.text ??= visibleText(item)).includes(term));
}
