// One input: the choice of target, the slider, and the images with the classifier's verdict.
import { latestOnly, showFault } from "./api.js";
import { makeColouring } from "./colouring.js";
import { el, fill, labelled, menu, setOptions } from "./dom.js";
import { makePictures } from "./pictures.js";
import { makeRegions } from "./regions.js";
import { makeScans } from "./scans.js";
import { answerTrack, pathTrack, sceneAt } from "./track.js";
import { probabilities, stopName, verdict } from "./verdict.js";

const BLINK_MILLISECONDS = 600;
const KEYS = "Keys: J and K next and previous input · T next target · B blink · D decisive part · O overlay · / search";

export function makeStage(about) {
  const isVolume = about.shape.length === 4;
  let [input, choices, track, timer] = [null, [], null, null];
  let blinkedToInput = false;

  const tick = (test, onchange) => el("input", { type: "checkbox", test, onchange });
  const target = menu({ test: "target", onchange: retrack });
  const start = menu({ test: "start", onchange: retrack });
  const decisive = tick("decisive", retrack);
  const blink = tick("blink", setBlinking);
  const slider = el("input", { type: "range", "aria-label": "Slide between classes", test: "slider", oninput: redraw });
  const colouring = makeColouring(about.shape, redraw);
  const screen = (isVolume ? makeScans : makePictures)(about.shape);
  const regions = about.regions ? makeRegions(about.regions) : null;
  const [title, left, right, figures] = [el("h2", { test: "title" }), el("span"), el("span"), el("div")];
  const said = el("div", { class: "verdict", test: "verdict" });
  const from = labelled("From", start);
  const element = el(
    "section",
    { class: "stage", test: "stage", hidden: true },
    el(
      "div",
      { class: "controls" },
      title,
      labelled("To", target),
      from,
      el("label", { class: "tick" }, decisive, "Decisive part only"),
      el("label", { class: "tick" }, blink, "Blink"),
    ),
    el("div", { class: "slider" }, left, slider, right),
    said,
    el("div", { class: "beside" }, el("div", {}, screen.element, colouring.element, figures), regions?.element),
    el("p", { class: "quiet" }, isVolume && "Not for diagnosis. ", KEYS),
  );

  const draw = latestOnly(
    async (along, step) => {
      try {
        await screen.ready;
        return await sceneAt(along, step);
      } catch (error) {
        element.classList.add("failed"); // Or the last input's images would stand under this one's name.
        throw error;
      }
    },
    async (scene, along, _, asInput) => {
      const end = along.stops.at(-1).edit;
      const name = scene.stop ? stopName(scene.stop) : "blend, not checked";
      element.classList.remove("failed");
      await screen.draw({ ...scene, owner: input, asInput, name }, colouring.at(scene.largest));
      fill(said, verdict(scene, along));
      fill(figures, probabilities(scene.stop?.edit ?? end));
      slider.ariaValueText = name;
      element.ariaBusy = along !== track;
    },
  );

  function redraw() {
    if (track) draw(track, Number(slider.value), blinkedToInput);
  }

  function setBlinking() {
    clearInterval(timer);
    blinkedToInput = false;
    const swap = () => {
      blinkedToInput = !blinkedToInput;
      if (element.offsetParent) redraw();
    };
    if (blink.checked) timer = setInterval(swap, BLINK_MILLISECONDS);
    redraw();
  }

  function retrack() {
    const { answer, frames } = choices[target.selectedIndex];
    const others = answer ? input.answers.filter((other) => other !== answer && other.status !== "already") : [];
    setOptions(start, [["", "the input"], ...others.map((other) => [other.towards, other.towards])]);
    from.hidden = !others.length;
    decisive.disabled = !answer?.decisive;
    const isPart = decisive.checked && !decisive.disabled;
    const wasAt = track && track.stops.at(-1).edit === answer ? slider.value : null;
    track = frames ? pathTrack(frames) : answerTrack(answer, others[start.selectedIndex - 1], isPart);
    slider.max = track.steps;
    slider.value = wasAt ?? track.steps;
    [left.textContent, right.textContent] = [track.stops[0], track.stops.at(-1)].map(stopName);
    element.ariaBusy = true;
    showFault(null);
    regions?.show(answer, isPart);
    redraw();
  }

  /** `fitting` numbers the edits that the filters let through. The last target is kept if it is among them. */
  function show(chosen, fitting) {
    element.hidden = !chosen;
    [input, track] = [chosen, null];
    if (!chosen) return;
    title.textContent = input.name;
    choices = [
      ...input.answers.map((answer) => ({ answer, end: answer, words: `${answer.towards} (${answer.status})` })),
      ...input.paths.map((frames) => ({ frames, end: frames.at(-1), words: `${frames.at(-1).towards}, by its path` })),
    ];
    const key = ({ end, frames }) => `${frames ? "path" : "class"} ${end.towards}`;
    const allowed = choices.filter(({ end }) => fitting.includes(end.id)).map(({ end }) => end.towards);
    const open = choices.filter(({ end }) => allowed.includes(end.towards));
    const changed = open.filter(({ end }) => end.status !== "already");
    const best = changed.find((choice) => key(choice) === target.value) ?? changed[0] ?? open[0];
    setOptions(target, choices.map((choice) => [key(choice), choice.words]));
    target.selectedIndex = choices.indexOf(best);
    retrack();
  }

  function nextTarget() {
    if (!input) return;
    target.selectedIndex = (target.selectedIndex + 1) % choices.length;
    retrack();
  }

  const keys = { b: () => blink.click(), d: () => decisive.click(), o: colouring.toggle, t: nextTarget };
  return { element, show, keys };
}
