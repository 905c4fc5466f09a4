// How a map is coloured: the controls, and the legend that goes with them.
import { el, labelled, menu } from "./dom.js";
import { signed } from "./words.js";

// Blue and orange, as in the reports. Either sign can be shown alone, for readers who see no colour at all.
export const [NEGATIVE, ZERO, POSITIVE] = [[33, 102, 172], [247, 247, 247], [214, 96, 0]];

export function makeColouring([channels, ...sides], onchange) {
  const isVolume = sides.length === 3;
  const overlay = el("input", { type: "checkbox", checked: isVolume, test: "overlay", onchange });
  const sign = menu({ test: "sign", onchange }, [[0, "both"], [1, "brighter (+)"], [-1, "darker (−)"]]);
  const gain = menu({ test: "gain", onchange }, [1, 2, 4, 8].map((times) => [times, `× ${times}`]));
  const channel = menu({ test: "channel", onchange }, [
    ...(channels === 3 && !isVolume ? [["", "colour"]] : []),
    ...Array.from({ length: channels }, (_, number) => [number, String(number)]),
  ]);
  const [least, most] = [el("span"), el("span", { test: "scale" })];
  const ramp = el("span", { class: "ramp" });
  const colours = [NEGATIVE, isVolume ? [128, 128, 128] : ZERO, POSITIVE];
  ramp.style.background = `linear-gradient(to right, ${colours.map((colour) => `rgb(${colour})`)})`;
  const element = el(
    "div",
    { class: "controls" },
    el("label", { class: "tick" }, overlay, "Overlay the map"),
    labelled("Changes", sign),
    labelled("Contrast", gain),
    channels > 1 && labelled("Channel", channel),
    el("span", { class: "legend quiet" }, least, ramp, most),
  );

  /** Return the choices. `strength` turns a change into −1 to 1, and `channel` is null for a picture in colour. */
  function at(largest) {
    const [scale, only] = [largest / gain.value, Number(sign.value)];
    [least.textContent, most.textContent] = [`darker ${signed(-scale)}`, `${signed(scale)} brighter`];
    return {
      overlay: overlay.checked,
      channel: channel.value === "" ? null : Number(channel.value),
      strength: (change) => (!scale || change * only < 0 ? 0 : Math.max(-1, Math.min(1, change / scale))),
    };
  }
  return { element, at, toggle: () => overlay.click() };
}
