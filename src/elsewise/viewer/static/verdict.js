// What the classifier said of the image that is on show, or that it has not seen it.
import { el, table } from "./dom.js";
import { badge, percent } from "./words.js";

const MEANINGS = {
  found: "That holds under small harmless changes.",
  fragile: "A slight shift, blur or noise undoes that, as it undoes adversarial noise.",
  not_found: "The attempt missed its target.",
  already: "The input had the target already.",
};
const probability = (value) => value?.toFixed(3) ?? "–";

export function stopName({ edit, isInput, isPart }) {
  if (isInput) return `input (${edit.predicted_before})`;
  return `${isPart ? "decisive part" : "counterfactual"} for ${edit.towards}`;
}

export function verdict({ stop, share }, { stops }) {
  if (!stop) {
    const way = `${percent(share)} of the way from ${stopName(stops[0])} to ${stopName(stops[1])}`;
    return el(
      "p",
      { class: "doubt", test: "unchecked" },
      el("b", {}, "Not checked by the classifier. "),
      `This is a blend of pixels, ${way}. Only the two ends were checked.`,
    );
  }
  const { edit, isInput, isPart } = stop;
  if (isInput) return el("p", {}, "The classifier calls the input ", el("b", {}, edit.predicted_before), ".");
  const checked = isPart ? edit.decisive : edit;
  const what = isPart ? `With ${percent(checked.kept)} of the map, the classifier calls it` : "The classifier calls it";
  const called = el("b", {}, checked.predicted_after);
  return el("p", {}, badge(checked.status), ` ${what} `, called, `. ${MEANINGS[checked.status] ?? ""}`);
}

/** The probabilities of an answer, or of a path's frame. */
export function probabilities(edit) {
  if (edit.classes) {
    const rows = edit.classes.map((each) => [each.name, percent(each.share), probability(each.probability)]);
    return table("probabilities", ["Class", "Asked for", "Probability"], rows);
  }
  const part = edit.decisive?.probabilities;
  const rows = edit.probabilities.map((each) => [
    each.name,
    probability(each.before),
    probability(each.after),
    ...(part ? [probability(part.find((other) => other.class === each.class)?.after)] : []),
  ]);
  return table("probabilities", ["Probability", "Input", "Whole map", ...(part ? ["Decisive part"] : [])], rows);
}
