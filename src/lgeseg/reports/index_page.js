const byId = (id) => document.getElementById(id);
const scans = JSON.parse(byId("rows").textContent).map((scan, rank) => ({ ...scan, rank }));
const [body, headings] = [document.querySelector("tbody"), document.querySelectorAll("[data-sort]")];
// The sorting and the filter live in the address, which each report hands back.
const view = new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
const ROWS_AT_ONCE = 100;
const ticked = new Set();
let listed = [];

const naturally = new Intl.Collator(undefined, { numeric: true }).compare;
const sortedBy = () => view.get("sort") ?? "rank";
const reportOf = (scan) => `${scan.report}#${view}`;

function sorted() {
  const [key, sign] = [sortedBy(), view.has("down") ? -1 : 1];
  const of = (scan) => scan[key] ?? scan.values[key] ?? null;
  return scans.toSorted((first, second) => {
    const [a, b] = [of(first), of(second)];
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (typeof a === "string" ? naturally(a, b) : a - b);
  });
}

function isWanted(scan) {
  const only = view.get("only");
  const kinds = { flagged: scan.flags.length, outliers: scan.outliers.length, [scan.review]: true };
  const text = [scan.name, scan.model, ...scan.flags].join("\n").toLowerCase();
  return (!only || kinds[only]) && text.includes((view.get("find") ?? "").toLowerCase());
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function tickBox(scan) {
  const onchange = (event) => {
    event.target.checked ? ticked.add(scan.quoted) : ticked.delete(scan.quoted);
    byId("accepting").hidden = !ticked.size;
    byId("accepting").lastChild.textContent = `lgeseg accept . -- ${[...ticked].join(" ")}`;
  };
  const box = element("input", { type: "checkbox", checked: ticked.has(scan.quoted), onchange });
  return element("label", { className: "screen" }, box, " accept");
}

function row(scan) {
  const link = (child) => element("a", { href: reportOf(scan) }, child);
  const line = (className, text) => element("div", { className }, text);
  const text = (...children) => element("td", { className: "text" }, ...children);
  const number = (value, place) =>
    element("td", { className: scan.outliers.includes(place) ? "outlier" : "" }, value?.toFixed(1) ?? "");
  return element(
    "tr",
    {},
    text(scan.picture && link(element("img", { loading: "lazy", alt: "", src: scan.picture }))),
    text(link(scan.name), line("quiet", scan.model)),
    text(...scan.flags.map((flag) => line("flag", flag)), line("quiet", scan.reason)),
    ...scan.values.map(number),
    text(line("", scan.review), scan.review === "unreviewed" ? tickBox(scan) : ""),
  );
}

function showMore(count = ROWS_AT_ONCE) {
  body.append(...listed.slice(body.rows.length, body.rows.length + count).map(row));
  byId("more").hidden = body.rows.length === listed.length;
}

function draw() {
  history.replaceState(null, "", `#${view}`);
  listed = sorted().filter(isWanted);
  byId("count").textContent = `${listed.length} of ${scans.length}`;
  const direction = view.has("down") ? "descending" : "ascending";
  headings.forEach((one) => (one.ariaSort = one.dataset.sort === sortedBy() ? direction : null));
  body.replaceChildren();
  showMore();
}

/** The scan after or before the one whose report sent the reader here. */
function neighbour() {
  const [name, order] = view.has("before") ? [view.get("before"), sorted().reverse()] : [view.get("after"), sorted()];
  ["before", "after"].forEach((key) => view.delete(key));
  const place = order.findIndex((scan) => scan.name === name);
  return place < 0 ? undefined : order.slice(place + 1).find(isWanted);
}

for (const id of ["find", "only"]) {
  byId(id).value = view.get(id) ?? "";
  byId(id).oninput = () => {
    view.set(id, byId(id).value);
    draw();
  };
}
for (const heading of headings) {
  heading.onclick = () => {
    const again = heading.dataset.sort === sortedBy() && !view.has("down");
    again ? view.set("down", "1") : view.delete("down");
    view.set("sort", heading.dataset.sort);
    draw();
  };
}
byId("more").onclick = () => showMore();
new IntersectionObserver(([more]) => more.isIntersecting && showMore()).observe(byId("more"));
// More rows would push the failures out of sight again.
byId("to-failed")?.addEventListener("click", () => showMore(Infinity));
addEventListener("beforeprint", () => showMore(Infinity));

const next = neighbour();
next ? location.replace(reportOf(next)) : draw();
