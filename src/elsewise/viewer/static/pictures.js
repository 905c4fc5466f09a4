// A picture's input, counterfactual and map, side by side.
import { NEGATIVE, POSITIVE, ZERO } from "./colouring.js";
import { el } from "./dom.js";

const SHARP_BELOW = 400;

export function makePictures([, height, width]) {
  const size = height * width;
  const [before, after, map] = ["before", "after", "map"].map((test) => {
    const canvas = el("canvas", { width, height, role: "img", class: width < SHARP_BELOW && "sharp", test });
    const caption = el("figcaption", { test: `${test}-caption` });
    return { canvas, caption, figure: el("figure", {}, canvas, caption) };
  });

  /** `level` gives a pixel's red, green or blue, and `strength` how far it is tinted. */
  function paint({ canvas, caption }, words, level, strength) {
    const image = new ImageData(width, height);
    for (let pixel = 0; pixel < size; pixel++) {
      const tint = strength ? strength(pixel) : 0;
      const colour = tint > 0 ? POSITIVE : NEGATIVE;
      for (let part = 0; part < 3; part++) {
        const plain = level(pixel, part);
        image.data[4 * pixel + part] = plain + Math.abs(tint) * (colour[part] - plain);
      }
      image.data[4 * pixel + 3] = 255;
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
    caption.textContent = canvas.ariaLabel = words;
  }

  function draw({ input, change, low, high, asInput, name }, { overlay, channel, strength }) {
    const level = (share) => (pixel, part) => {
      const own = channel ?? part;
      const index = own * size + pixel;
      return (255 * (input[index] + share * change[index] - low[own])) / (high[own] - low[own]);
    };
    // In colour, the channel that changed most, because a change of hue cancels in the mean.
    const further = (first, second) => (Math.abs(second) > Math.abs(first) ? second : first);
    const tint = (pixel) =>
      strength(
        channel === null
          ? further(further(change[pixel], change[size + pixel]), change[2 * size + pixel])
          : change[channel * size + pixel],
      );
    paint(before, "input", level(0));
    if (asInput) paint(after, "input", level(0));
    else paint(after, name, level(1), overlay && tint);
    paint(map, "change", (_, part) => ZERO[part], tint);
  }
  return { element: el("div", { class: "pictures" }, before.figure, after.figure, map.figure), draw };
}
