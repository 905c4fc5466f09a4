// The view of plans: a table to search, sort and filter, and the chosen row beside it.
import { RETRY_MILLISECONDS } from "./api.js";
import { el, fill, keepingFocus, labelled, menu, setOptions, shortcuts, sortButton } from "./dom.js";
import { listing, searchBox } from "./listing.js";
import { makePlan, reasonsOf } from "./plan.js";
import { amount, badge, statusMenu, whole } from "./words.js";

export function plansView(about) {
  let [labels, timer] = [[], null];
  const order = { sort: "row", descending: false };
  const reason = menu({ name: "reason", test: "reason" }, [["", "any"]]);
  const progress = el("span", { class: "doubt", role: "status", test: "progress", hidden: true });
  const filters = el(
    "form",
    { class: "controls", role: "search" },
    labelled("Search", searchBox("id, plan, reason or note")),
    labelled("Status", statusMenu(about.status)),
    about.reasons && labelled("Among the reasons", reason),
    labelled("Cost at most", el("input", { type: "number", name: "cost", min: 0, step: "any", test: "cost" })),
    progress,
  );
  const [head, rows] = [el("tr"), el("tbody")];
  const plan = makePlan(about);

  function drawRow({ cells }) {
    const numbers = [cells.cost, cells.before, cells.after].map((value) => el("td", { class: "number" }, amount(value)));
    return el(
      "tr",
      { test: "row" },
      labels.map((name) => el("td", { test: "label" }, cells[name])),
      el("td", {}, badge(cells.status)),
      numbers,
      el("td", { class: "words" }, cells.sentence || (cells.blockers && `In the way: ${cells.blockers}`) || cells.note),
      about.reasons && el("td", { class: "words" }, reasonsOf(cells).map(([column]) => column).join(", ")),
    );
  }

  function loaded(reply) {
    // The place from 0 says nothing that a line or an id does not.
    labels = reply.labels?.slice(reply.labels.length > 1 ? 1 : 0) ?? [];
    const columns = [
      ...labels.map((name) => [name, name]),
      ...["Status", "Cost", "Before", "After"].map((words) => [words, words.toLowerCase()]),
      ["Plan", "sentence"],
      ...(about.reasons ? [["Main reasons", "reason_1"]] : []),
    ];
    const headings = columns.map(([words, key]) => el("th", {}, sortButton(words, key, order, list.restart)));
    keepingFocus(head, () => fill(head, headings));
    const reasons = [["", "any"], ...(reply.reasons ?? []).map((name) => [name, name])];
    if (reasons.length !== reason.length) setOptions(reason, reasons);
    progress.hidden = reply.whole;
    progress.textContent = `Still reading: these are from the first ${whole(reply.read)} of ${whole(about.count)} rows.`;
    clearTimeout(timer);
    if (!reply.whole) timer = setTimeout(list.refresh, RETRY_MILLISECONDS);
  }

  const chosen = (row) => plan.show(row, labels);
  const list = listing({ question: "plans", noun: "row", filters, order, rows, draw: drawRow, chosen, loaded });
  const grid = el("table", { role: "grid", "aria-label": "Plans" }, el("thead", {}, head), rows);
  const view = el(
    "div",
    { class: "plans" },
    el("section", {}, filters, el("div", { class: "scroll" }, grid), list.pager),
    plan.element,
  );
  shortcuts(view, list.keys);
  return view;
}
