// The live picture, its boxes, and the operator's drag or click on it.

import { $, setText, showAll } from "./dom.js";

const CLICK_PIXELS = 5;

const view = $("#picture");
const canvas = $("canvas");
const outline = $("#selection");

let shown = null;
let drag = null;
let starting = false;

/** The picture stands still from the press until the target has started, so a selection means what was seen. */
export const isFrozen = () => drag !== null || starting;

/** The longest side worth fetching, in the screen's pixels. */
export function wantedSide() {
  const stage = $("#stage");
  return Math.ceil(Math.max(stage.clientWidth, stage.clientHeight, 320) * devicePixelRatio);
}

export function showPicture(picture) {
  shown = picture;
  view.hidden = !picture;
  $("#no-picture").hidden = Boolean(picture);
  if (!picture) return endDrag();
  canvas.width = picture.bitmap.width;
  canvas.height = picture.bitmap.height;
  canvas.getContext("bitmaprenderer").transferFromImageBitmap(picture.bitmap);
  view.style.setProperty("--aspect", picture.width / picture.height);
  view.dataset.frame = picture.frame;
  showAll($("#boxes"), "#box", picture.targets, (element, target) => {
    const [x, y] = place(element, target.box);
    element.dataset.state = target.state;
    element.classList.toggle("at-top", y < 0.06 * picture.height);
    element.classList.toggle("at-right", x > 0.85 * picture.width);
    setText("span", `${target.id} · ${target.state}`, element);
  });
}

/** `select` gets `{frame, box}` or `{frame, point}` in the frame's own pixels, and returns a promise. */
export function onSelection(select) {
  view.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || isFrozen()) return;
    view.setPointerCapture(event.pointerId);
    drag = event;
  });
  view.addEventListener("pointermove", (event) => {
    if (drag?.pointerId !== event.pointerId) return;
    outline.hidden = isClick(event);
    place(outline, boxTo(event));
  });
  view.addEventListener("pointerup", async (event) => {
    if (drag?.pointerId !== event.pointerId) return;
    const selection = isClick(event) ? { point: inFrame(drag) } : { box: boxTo(event) };
    [drag, starting] = [null, true];
    await select({ frame: shown.frame, ...selection });
    starting = false;
    endDrag();
  });
  view.addEventListener("pointercancel", endDrag);
  addEventListener("keydown", (event) => event.key === "Escape" && endDrag());
}

function endDrag() {
  drag = null;
  outline.hidden = true;
}

const isClick = (event) => Math.hypot(event.clientX - drag.clientX, event.clientY - drag.clientY) < CLICK_PIXELS;

const held = (x, y) => [Math.min(Math.max(x, 0), shown.width), Math.min(Math.max(y, 0), shown.height)];

function inFrame({ clientX, clientY }) {
  const { left, top, width, height } = view.getBoundingClientRect();
  return held(((clientX - left) / width) * shown.width, ((clientY - top) / height) * shown.height);
}

function boxTo(event) {
  const [[x0, y0], [x1, y1]] = [inFrame(drag), inFrame(event)];
  return [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)];
}

/** Lay an element over the part of a box that is in the frame, so that its label stays in sight. Gives its corner. */
function place(element, box) {
  const [x, y] = held(box[0], box[1]);
  const [right, bottom] = held(box[0] + box[2], box[1] + box[3]);
  const across = (pixels) => `${(100 * pixels) / shown.width}%`;
  const down = (pixels) => `${(100 * pixels) / shown.height}%`;
  Object.assign(element.style, { left: across(x), top: down(y), width: across(right - x), height: down(bottom - y) });
  return [x, y];
}
