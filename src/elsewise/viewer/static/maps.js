// The view of maps: the inputs on the left, and the chosen one on the stage.
import { address, ask, latestOnly } from "./api.js";
import { el, labelled, menu, shortcuts } from "./dom.js";
import { listing, searchBox } from "./listing.js";
import { makeStage } from "./stage.js";
import { badge, statusMenu } from "./words.js";

const CONFINED =
  "Every change was confined to a mask. A miss means that this map does not flip the classifier there, " +
  "not that no change could.";

function inputRow(row, withThumbnail) {
  const src = address("thumbnail", { id: row.edits[0] });
  return el(
    "li",
    { role: "option", test: "input" },
    withThumbnail && el("img", { src, alt: "", loading: "lazy" }),
    el(
      "div",
      {},
      el("b", { test: "name" }, row.name),
      row.class != null && el("span", { class: "quiet" }, ` called ${row.class}`),
      el("div", {}, Object.entries(row.status).map(([status, count]) => [badge(status, count), " "])),
    ),
  );
}

export function mapsView(about) {
  const targets = menu({ name: "target", test: "target-filter" }, [["", "any"], ...about.targets.map((t) => [t, t])]);
  const filters = el(
    "form",
    { class: "controls", role: "search" },
    labelled("Search", searchBox("name")),
    labelled("Status", statusMenu(about.status)),
    about.targets.length > 1 && labelled("Target", targets),
  );
  const rows = el("ul", { role: "listbox", "aria-label": "Inputs", class: "scroll" });
  const stage = makeStage(about);
  const load = latestOnly(
    (row) => row && ask("input", { id: row.id }),
    (input, row) => stage.show(input, row?.edits),
  );
  const list = listing({
    question: "inputs",
    noun: "input",
    filters,
    rows,
    draw: (row) => inputRow(row, about.thumbnails),
    chosen: (row) => {
      stage.element.ariaBusy = true;
      load(row);
    },
  });
  const doubts = [...about.doubts, ...(about.confined ? [CONFINED] : [])];
  const view = el(
    "div",
    { class: "maps" },
    el("aside", {}, filters, rows, list.pager),
    el("div", { class: "scroll" }, doubts.map((doubt) => el("p", { class: "doubt" }, doubt)), stage.element),
  );
  shortcuts(view, { ...list.keys, ...stage.keys });
  return view;
}
