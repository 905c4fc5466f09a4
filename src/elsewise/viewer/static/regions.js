// The change in each region, for the answer on show or for its group.
import { ask, latestOnly } from "./api.js";
import { el, fill, keepingFocus, labelled, menu, sortButton, table } from "./dom.js";
import { percent, signed } from "./words.js";

export function makeRegions({ remarks }) {
  let [tables, prefix] = [null, ""];
  const order = { sort: "share", descending: true };
  const whose = menu({ test: "whose", onchange: draw }, [["own", "this input"], ["group", "its group"]]);
  const body = el("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Regions" });
  const load = latestOnly(
    (answer) => answer && ask("regions", { id: answer.id }),
    (loaded) => {
      tables = loaded;
      draw();
    },
  );

  function compare(first, second) {
    const key = prefix + order.sort;
    const rising = order.sort === "region" ? first.region.localeCompare(second.region) : first[key] - second[key];
    return order.descending ? -rising : rising;
  }

  function draw() {
    if (!tables) return;
    const isGroup = whose.value === "group";
    const rows = tables[whose.value].toSorted(compare);
    const hasIntervals = rows.some((row) => row[`${prefix}mean_low`] != null);
    const cells = (row) => {
      const [mean, low, high, share, clear] = ["mean", "mean_low", "mean_high", "share", "clear"].map(
        (name) => row[prefix + name],
      );
      const interval = low != null && el("div", { class: "quiet" }, `${signed(low)} to ${signed(high)}`);
      const name = "channel" in row ? `${row.region}, channel ${row.channel}` : row.region;
      return [name, percent(share, 1), [clear ? "* " : "", signed(mean), interval]];
    };
    const headings = ["Region", "Share", "Mean"].map((words) => sortButton(words, words.toLowerCase(), order, draw));
    const notes = [
      `Of the ${prefix ? "decisive part" : "whole map"}, whatever the slider shows.`,
      isGroup && (rows.length ? `Subjects in the group: ${rows[0].subjects}.` : "No answer like it was found."),
      hasIntervals && "Under each mean is its 95% interval. * stays clear of zero once all regions are allowed for.",
      ...(isGroup ? remarks : []),
    ];
    keepingFocus(body, () =>
      fill(
        body,
        el("p", { class: "quiet" }, notes.filter(Boolean).join(" ")),
        table("regions", headings, rows.map(cells)),
      ),
    );
  }

  function show(answer, isPart) {
    [tables, prefix] = [null, isPart ? "decisive_" : ""];
    fill(body, !answer && el("p", { class: "quiet" }, "A path has no table. Choose a class under To."));
    load(answer);
  }
  return { element: el("section", { class: "regions" }, labelled("Regions of", whose), body), show };
}
