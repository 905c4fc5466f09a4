// NiiVue, set up to draw three planes of one volume with a signed map over it. It is handed arrays, never addresses.
import { NEGATIVE, POSITIVE } from "./colouring.js";

const FLOAT32 = 16;
const FADING_TO_ZERO = 1; // A colormapType under which opacity is the square of value / cal_min.
const NO_AFFINE = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]];

export async function openVolumes(canvas, onMove) {
  await import("./niivue.umd.js");
  const { Niivue, NVImage, SHOW_RENDER, DRAG_MODE, MULTIPLANAR_TYPE } = globalThis.niivue;
  const view = new Niivue({
    isRadiologicalConvention: false,
    showAllOrientationMarkers: true,
    multiplanarShowRender: SHOW_RENDER.NEVER,
    multiplanarLayout: MULTIPLANAR_TYPE.ROW,
    multiplanarPadPixels: 24,
    isNearestInterpolation: true,
    dragMode: DRAG_MODE.none,
    dragAndDropEnabled: false,
    viewModeHotKey: "",
    clipPlaneHotKey: "",
    cycleClipPlaneHotKey: "",
    crosshairColor: [1, 1, 1, 0.5],
    crosshairWidth: 0.4,
    crosshairWidthUnit: "percent",
    fontColor: [1, 1, 1, 1],
    fontMinPx: 16,
    loadingText: "",
    logLevel: "error",
  });
  await view.attachToCanvas(canvas, false).catch(() => {
    throw new Error("Scans need WebGL 2, which this browser lacks or has turned off. The report shows three planes.");
  });
  for (const [name, colour] of Object.entries({ raised: POSITIVE, lowered: NEGATIVE })) {
    const [R, G, B] = colour.map((part) => [part, part, part]);
    view.addColormap(name, { R, G, B, A: [0, 255, 255], I: [0, 1, 255] }); // NiiVue fades all but an exact zero.
  }
  view.onLocationChange = onMove;

  /** Start on a new grid. Black and white are taken from `input`, less its brightest and darkest few voxels. */
  async function place(sides, affine, input) {
    const rows = affine ?? NO_AFFINE;
    const spacing = [0, 1, 2].map((axis) => Math.hypot(rows[0][axis], rows[1][axis], rows[2][axis]));
    const layer = (colormap) => {
      const file = NVImage.createNiftiArray(sides, spacing, rows.flat(), FLOAT32, input);
      return NVImage.new(file.buffer, "volume.nii", colormap, 1, null, NaN, NaN, false, 0.002);
    };
    const [scan, map] = [await layer("gray"), await layer("raised")];
    Object.assign(map, { colormapNegative: "lowered", colormapType: FADING_TO_ZERO, cal_min: 1, cal_max: 1.01 });
    view.opts.isOrientationTextVisible = affine !== null; // With no affine, no side is known.
    // Not by removeVolume and addVolume, each call of which would upload every layer again.
    Object.assign(view, { volumes: [scan, map], back: scan, overlays: [map] });
  }

  /** `value` and `strength` are functions of a voxel's index. */
  function paint(value, strength) {
    const [scan, map] = view.volumes.map((volume) => volume.img);
    for (let index = 0; index < scan.length; index++) {
      const tint = strength ? strength(index) : 0;
      scan[index] = value(index);
      map[index] = tint && Math.sign(tint) * Math.sqrt(Math.abs(tint));
    }
    view.updateGLVolume();
  }

  function moveTo(voxel) {
    view.scene.crosshairPos = view.vox2frac(voxel);
    view.drawScene();
    onMove();
  }
  return { place, paint, moveTo, voxel: () => [...view.frac2vox(view.scene.crosshairPos)] };
}
