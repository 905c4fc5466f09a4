// What the slider runs along. A stop is an image that the classifier has checked: an edit's counterfactual, its
// decisive part, or the input. Between the two stops of an answer lie blends, which it has not.
import { request } from "./api.js";

const BLENDS = 20;
const KEPT_BYTES = 2 ** 29;
const kept = new Map();

async function fetchImages(id) {
  const buffer = await (await request("images", { id })).arrayBuffer();
  const length = new DataView(buffer).getUint32(0, true);
  const about = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  const values = new Float32Array(buffer, 4 + length);
  const size = about.shape.reduce((product, side) => product * side);
  const [input, map, decisive] = [0, 1, 2].map((part) => values.subarray(part * size, (part + 1) * size));
  return { ...about, input, map, decisive };
}

async function imagesOf(edit) {
  const images = kept.get(edit.id) ?? (await fetchImages(edit.id));
  kept.delete(edit.id);
  kept.set(edit.id, images);
  while (kept.size > Math.min(100, Math.max(3, KEPT_BYTES / images.input.buffer.byteLength))) {
    kept.delete(kept.keys().next().value);
  }
  return images;
}

/** From the input, or from the answer `start`, to `answer`. */
export function answerTrack(answer, start, decisive) {
  const stop = (edit) => ({ edit, isPart: decisive && "decisive" in edit });
  return { stops: [start ? stop(start) : { edit: answer, isInput: true }, stop(answer)], steps: BLENDS };
}

export const pathTrack = (frames) => ({ stops: frames.map((edit) => ({ edit })), steps: frames.length - 1 });

/** Return the images at one step: the `input`, the `change` made to it there, and the `stop` if it is at one. */
export async function sceneAt({ stops, steps }, step) {
  const place = steps ? (step * (stops.length - 1)) / steps : 0;
  const [from, to, share] = [stops[Math.floor(place)], stops[Math.ceil(place)], place % 1];
  const changeAt = async (stop) => {
    const images = await imagesOf(stop.edit);
    return stop.isInput ? new Float32Array(images.map.length) : stop.isPart ? images.decisive : images.map;
  };
  const [first, last] = [await imagesOf(stops[0].edit), await imagesOf(stops.at(-1).edit)];
  let change = await changeAt(from);
  if (share) {
    const end = await changeAt(to);
    change = change.map((value, index) => value + share * (end[index] - value));
  }
  // One scale along the whole track, and for a map and its part, so that they can be compared.
  const largest = Math.max(first.largest, last.largest);
  return { ...last, change, largest, share, stop: share ? null : from, towards: await changeAt(stops.at(-1)) };
}
