// One row in full: its plan, its further plans, its reasons and its cells.
import { RETRY_MILLISECONDS, ask, latestOnly } from "./api.js";
import { el, fill, table } from "./dom.js";
import { amount, badge } from "./words.js";

const MEANINGS = {
  optimal: "This plan is proved to be the cheapest.",
  found: "A cheaper plan may exist.",
  already: "It meets the target as it is.",
  infeasible: "It is proved to have no plan within the actions.",
  not_found: "No plan was found, but one may exist.",
  timeout: "The search ran out of time. A plan may exist.",
};
const NOT_THE_REASON = "A plan is not the reason for a refusal. It names only what a person can change cheaply.";

/** Return a row's reasons as [column, effect], the main one first. */
export function reasonsOf(cells) {
  const found = [];
  for (let rank = 1; cells[`reason_${rank}`]; rank++) found.push([cells[`reason_${rank}`], cells[`effect_${rank}`]]);
  return found;
}

function reasonsPart(reasons, { computed, scale, reference }) {
  const largest = Math.max(...reasons.map(([, effect]) => Math.abs(effect))) || 1;
  const rows = reasons.map(([column, effect]) => {
    const bar = el("span", { class: "bar" });
    bar.style.width = `${(80 * Math.abs(effect)) / largest}px`;
    return [column, amount(effect), bar];
  });
  return [
    el("h3", {}, "What counts most against it"),
    table("reasons", ["Column", "Effect", ""], rows),
    el("p", { class: "quiet" }, `${NOT_THE_REASON} ${computed} The scale is ${scale}, against ${reference}.`),
  ];
}

export function makePlan(about) {
  let timer = null;
  const element = el("aside", { class: "scroll", tabindex: 0, "aria-label": "The chosen row", test: "plan" });
  const load = latestOnly(
    ({ row }) => row && ask("plan", { id: row.id }),
    (more, asked) => {
      if (!more) return;
      const { row, others, values } = asked;
      const further = more.alternatives.map((each) => el("li", {}, `Or ${each.sentence} (cost ${amount(each.cost)})`));
      fill(others, further);
      fill(
        values,
        el("h3", {}, row.cells.sentence ? "The row with its plan carried out" : "The row"),
        more.cells.length > 0 && table("cells", ["Column", "Value"], more.cells),
        !more.whole && el("p", { class: "quiet" }, "The rows and further plans are still being read."),
      );
      if (!more.whole) timer = setTimeout(load, RETRY_MILLISECONDS, asked);
    },
  );

  function show(row, labels) {
    clearTimeout(timer);
    const [others, values] = [el("ul", { test: "alternatives" }), el("div")];
    load({ row, others, values });
    if (!row) return fill(element);
    const { status, sentence, cost, before, after, blockers, note } = row.cells;
    const reasons = reasonsOf(row.cells);
    const figures = sentence ? `${amount(before)} → ${amount(after)}, at a cost of ${amount(cost)}` : amount(before);
    fill(
      element,
      el("h2", { test: "title" }, labels.map((name) => `${name} ${row.cells[name]}`).join(" · ")),
      el("p", {}, badge(status), ` ${MEANINGS[status] ?? ""}`),
      sentence && el("p", { class: "sentence", test: "sentence" }, `${sentence}.`),
      el("p", { class: "quiet" }, `The target is ${about.target}.`, before != null && ` Its ${about.value}: ${figures}.`),
      others,
      blockers && el("p", { test: "blockers" }, `In the way: ${blockers}.`),
      note && el("p", { class: "doubt" }, note),
      reasons.length > 0 && reasonsPart(reasons, about.reasons),
      values,
    );
  }
  return { element, show };
}
