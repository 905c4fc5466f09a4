// A volume in three planes, with a slider for each. The server has turned its axes to right, front and top.
import { el, labelled } from "./dom.js";
import { openVolumes } from "./volumes.js";
import { amount, signed } from "./words.js";

const AXES = ["Left to right", "Back to front", "Bottom to top"];
const BLOCKS_A_SIDE = 10;

/** Return the voxel that changes most in the block that changes most, so that no lone voxel at the rim wins. */
function strongestPlace(change, sides) {
  const [across, along, up] = sides.map((side) =>
    Array.from({ length: side }, (_, at) => Math.floor((BLOCKS_A_SIDE * at) / side)),
  );
  const middle = sides.map((side) => side >> 1);
  const blocks = Array.from({ length: BLOCKS_A_SIDE ** 3 }, () => ({ sum: 0, most: 0, place: middle }));
  for (let z = 0, index = 0; z < sides[2]; z++) {
    for (let y = 0; y < sides[1]; y++) {
      for (let x = 0; x < sides[0]; x++, index++) {
        const size = Math.abs(change[index]);
        const block = blocks[across[x] + BLOCKS_A_SIDE * (along[y] + BLOCKS_A_SIDE * up[z])];
        block.sum += size;
        if (size > block.most) Object.assign(block, { most: size, place: [x, y, z] });
      }
    }
  }
  return blocks.reduce((best, block) => (block.sum > best.sum ? block : best)).place;
}

export function makeScans() {
  let [volumes, shown] = [null, null];
  const canvas = el("canvas", { role: "img", "aria-label": "Axial, coronal and sagittal planes", test: "planes" });
  const caption = el("span", { class: "caption", test: "after-caption" });
  const [readout, sidesNote] = [el("span", { test: "readout" }), el("span", { test: "sides" })];
  const oninput = () => volumes.moveTo(sliders.map((slider) => Number(slider.value)));
  const sliders = AXES.map((_, axis) => el("input", { type: "range", test: `axis-${axis}`, oninput }));
  const labels = AXES.map(() => el("span"));
  const element = el(
    "div",
    {},
    el("div", { class: "planes" }, canvas, caption),
    el(
      "div",
      { class: "controls" },
      sliders.map((slider, axis) => labelled(labels[axis], slider)),
      el("button", { test: "peak", onclick: toPeak }, "Go to the largest change"),
    ),
    el("p", { class: "quiet" }, readout, sidesNote),
  );

  function toPeak() {
    volumes.moveTo(strongestPlace(shown.towards, shown.sides));
  }

  function moved() {
    if (!shown) return;
    const { sides, affine, input, change } = shown;
    const voxel = volumes.voxel().map((at, axis) => Math.max(0, Math.min(at, sides[axis] - 1)));
    voxel.forEach((at, axis) => (sliders[axis].value = at));
    const index = voxel[0] + sides[0] * (voxel[1] + sides[1] * voxel[2]);
    const mm = (row) => amount(Math.round(row[3] + voxel.reduce((sum, at, axis) => sum + at * row[axis], 0)) || 0);
    const place = affine ? `${affine.slice(0, 3).map(mm).join(", ")} mm` : `voxel ${voxel.join(", ")}`;
    readout.textContent = `At ${place}, the input is ${amount(input[index])} and the change ${signed(change[index])}. `;
  }

  async function draw(scene, { overlay, channel, strength }) {
    const { affine, owner, asInput } = scene;
    const sides = scene.shape.slice(1);
    const size = sides[0] * sides[1] * sides[2];
    const own = (values) => values.subarray(channel * size, (channel + 1) * size);
    const [input, change, towards] = [scene.input, scene.change, scene.towards].map(own);
    const isNew = shown?.owner !== owner || shown.channel !== channel;
    if (isNew) {
      shown = null;
      await volumes.place(sides, affine, input);
      sliders.forEach((slider, axis) => (slider.max = sides[axis] - 1));
      labels.forEach((label, axis) => (label.textContent = affine ? AXES[axis] : `Axis ${axis}`));
      sidesNote.textContent = affine ? "The subject's left (L) is on the left." : "With no affine, no side is known.";
    }
    shown = { owner, channel, sides, affine, input, change, towards };
    if (asInput) volumes.paint((index) => input[index]);
    else volumes.paint((index) => input[index] + change[index], overlay && ((index) => strength(change[index])));
    caption.textContent = asInput ? "input" : scene.name;
    if (isNew) toPeak();
    else moved();
  }

  const ready = openVolumes(canvas, moved).then((opened) => (volumes = opened));
  return { element, ready, draw };
}
