// The long lists are drawn a page at a time. Users' text only ever becomes text nodes.
const data = JSON.parse(document.getElementById("rows").textContent);
const meanings = new Map(Object.entries(data.meanings));
const percent = (share) => (100 * share).toFixed(1) + "%";

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function pagedList(name, rows, pageSize, textOf, draw) {
  const part = (suffix) => document.getElementById(name + "-" + suffix);
  let start = 0;
  function show(from) {
    const query = part("filter").value.trim();
    const found = query ? rows.filter((row) => textOf(row).includes(query)) : rows;
    const page = found.slice(from, from + pageSize);
    start = from;
    part("rows").replaceChildren(...page.map(draw));
    part("range").textContent = page.length
      ? `${from + 1}–${from + page.length} of ${found.length.toLocaleString("en")}`
      : "none";
    part("back").disabled = from === 0;
    part("next").disabled = from + pageSize >= found.length;
  }
  part("filter").oninput = () => show(0);
  part("back").onclick = () => show(start - pageSize);
  part("next").onclick = () => show(start + pageSize);
  show(0);
  return show;
}

function idiomRow(row) {
  const cells = [row.count, row.predicted, ...[row.precision, row.recall, row.f1].map(percent)];
  return element("tr", "", element("td", "", row.idiom), ...cells.map((cell) => element("td", "n", cell)));
}

function mistake(row) {
  const line = (role) => element(
    "div", role,
    element("small", "", role),
    element("b", "", row[role]),
    element("span", "", percent(row[role + "_probability"])),
    element("span", "", meanings.get(row[role]) ?? ""),
  );
  const passage = element("p", "", row.before, element("mark", "", "？"), row.after);
  return element("article", "", element("small", "", row.id), passage, line("answer"), line("prediction"));
}

const showIdioms = pagedList("idiom", data.idioms, 12, (row) => row.idiom, idiomRow);
pagedList("mistake", data.mistakes, 20,
  (row) => [row.id, row.answer, row.prediction, row.before, row.after].join("\n"), mistake);

for (const button of document.querySelectorAll("[data-sort]")) {
  button.onclick = () => {
    const key = button.dataset.sort;
    const heading = button.parentElement;
    const sign = heading.ariaSort === "descending" ? 1 : -1;
    for (const other of heading.parentElement.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const order = key === "idiom" ? new Intl.Collator("zh").compare : (a, b) => a - b;
    data.idioms.sort((a, b) => sign * order(a[key], b[key]));
    showIdioms(0);
  };
}
