// A list that the server filters and pages, with one row chosen. Only one page is ever in the document.
import { ask, latestOnly, showFault } from "./api.js";
import { el, fill } from "./dom.js";
import { whole } from "./words.js";

const STEPS = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 };

/**
 * `filters` is a form whose fields, with those of `order`, go to the server with `question`. `draw` returns a row's
 * element, which goes into `rows`. `chosen` gets a row, or nothing if none matches. `loaded` gets each reply.
 */
export function listing({ question, noun, filters, order = {}, rows, draw, chosen, loaded }) {
  let reply = { rows: [], page: 1, pages: 1 };
  let [at, isLoading] = [0, false];
  const count = el("span", { role: "status", test: "count" });
  const page = el("input", { type: "number", min: 1, "aria-label": "Page", test: "page" });
  const pages = el("span");
  const turn = (by) => () => load(reply.page + by, 0);
  const back = el("button", { "aria-label": "Previous page", onclick: turn(-1) }, "‹");
  const on = el("button", { "aria-label": "Next page", test: "next-page", onclick: turn(1) }, "›");

  function load(number, place) {
    isLoading = true;
    fetchPage(number, place);
  }

  const fetchPage = latestOnly(
    (number) => ask(question, { ...Object.fromEntries(new FormData(filters)), ...order, page: number }),
    (fresh, _, place) => {
      isLoading = false;
      const hadFocus = rows.contains(document.activeElement);
      const keptId = reply.rows[at]?.id;
      reply = fresh;
      count.textContent = `${whole(reply.matches)} ${noun}${reply.matches === 1 ? "" : "s"}`;
      if (place !== undefined || document.activeElement !== page) page.value = reply.page;
      pages.textContent = `of ${whole(reply.pages)}`;
      loaded?.(reply);
      fill(rows, reply.rows.map(draw));
      [...rows.children].forEach((row, index) => row.addEventListener("click", () => choose(index, true)));
      // With no place asked for, the list has only grown, and the reader is left where they are.
      const kept = place === undefined ? reply.rows.findIndex((row) => row.id === keptId) : -1;
      if (kept >= 0) mark(kept, hadFocus);
      else choose(place ?? 0, hadFocus);
    },
  );

  function mark(index, focus) {
    at = Math.max(0, Math.min(index, reply.rows.length - 1));
    [...rows.children].forEach((row, place) => {
      row.tabIndex = place === at ? 0 : -1;
      row.ariaSelected = place === at;
    });
    if (focus) rows.children[at]?.focus({ preventScroll: true });
  }

  function choose(index, focus) {
    mark(index, focus);
    rows.children[at]?.scrollIntoView({ block: "nearest" });
    showFault(null);
    chosen(reply.rows[at]);
  }

  function step(by) {
    if (at + by < 0 && reply.page > 1) load(reply.page - 1, Infinity);
    else if (at + by >= reply.rows.length && reply.page < reply.pages) load(reply.page + 1, 0);
    else choose(at + by, rows.contains(document.activeElement));
  }

  rows.addEventListener("keydown", (event) => {
    if (event.key === "Home") load(1, 0);
    else if (event.key === "End") load(reply.pages, Infinity);
    else if (event.key in STEPS) step(STEPS[event.key]);
    else return;
    event.preventDefault();
  });
  const restart = () => load(1, 0);
  page.addEventListener("change", () => load(Math.min(Math.round(page.value), reply.pages), 0));
  filters.addEventListener("input", restart);
  filters.addEventListener("submit", (event) => {
    event.preventDefault();
    rows.children[at]?.focus();
  });
  filters.append(el("button", { hidden: true })); // Enter submits a form only if it has a button.
  restart();
  return {
    pager: el("div", { class: "pager" }, count, back, page, pages, on),
    keys: { j: () => step(1), k: () => step(-1), "/": () => filters.elements.search.focus() },
    restart,
    refresh: () => isLoading || load(reply.page),
  };
}

export const searchBox = (placeholder) => el("input", { type: "search", name: "search", placeholder, test: "search" });
