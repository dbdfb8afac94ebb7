// Marks objects on a frame. A drag draws a box, and a tap adds one of the last size, or removes the one whose dot it hits.
// An object is [label, x, y, width, height], with its centre and size as fractions of the frame.

import { fill, svgElement } from "./dom.js";

const TAP_PX = 12; // A shorter drag is a tap, and a tap this near to a dot hits it.

const percent = (share) => `${100 * share}%`;
const rounded = (share) => Math.round(share * 1000) / 1000;

export class Marker {
  #svg;
  #label;
  #onChange;
  #objects = [];
  #sizes = new Map(); // By label.
  #start = null; // Where the pointer went down.
  #dragged = null;

  // `label` gives the name for a new object.
  constructor(svg, label, onChange) {
    [this.#svg, this.#label, this.#onChange] = [svg, label, onChange];
    svg.addEventListener("pointerdown", (event) => {
      this.#start = event.isPrimary && event.button === 0 ? this.#place(event) : null;
      svg.setPointerCapture(event.pointerId);
    });
    svg.addEventListener("pointermove", (event) => this.#drag(event));
    svg.addEventListener("pointerup", (event) => this.#release(event));
    svg.addEventListener("lostpointercapture", () => {
      this.#start = this.#dragged = null;
      this.#draw();
    });
  }

  // Gives whether a tap would add an object. Those of other frames, in `saved`, tell the size at first.
  show(objects, saved) {
    this.#objects = objects;
    for (const [label, , , ...size] of saved) if (!this.#sizes.has(label)) this.#sizes.set(label, size);
    this.#draw();
    return this.#sizes.has(this.#label());
  }

  forgetSizes() {
    this.#sizes.clear();
  }

  #place({ clientX, clientY }) {
    const { left, top, width, height } = this.#svg.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((share) => Math.min(1, Math.max(0, share)));
  }

  #pixelsApart([x0, y0], [x1, y1]) {
    const { width, height } = this.#svg.getBoundingClientRect();
    return [Math.abs(x1 - x0) * width, Math.abs(y1 - y0) * height];
  }

  #drag(event) {
    if (!this.#start) return;
    const [[x0, y0], [x1, y1]] = [this.#start, this.#place(event)];
    const box = [(x0 + x1) / 2, (y0 + y1) / 2, Math.abs(x1 - x0), Math.abs(y1 - y0)].map(rounded);
    const sides = this.#pixelsApart([x0, y0], [x1, y1]);
    this.#dragged = Math.min(...sides) > TAP_PX / 2 && Math.max(...sides) > TAP_PX ? [this.#label(), ...box] : null;
    this.#draw();
  }

  #release(event) {
    if (!this.#start) return;
    const [label, start, dragged] = [this.#label(), this.#start, this.#dragged];
    const isNear = (place) => Math.hypot(...this.#pixelsApart(start, place)) <= TAP_PX;
    const hit = this.#objects.findLast(([, x, y]) => isNear([x, y]));
    if (dragged) {
      this.#sizes.set(label, dragged.slice(3));
      this.#onChange([...this.#objects, dragged]);
    } else if (isNear(this.#place(event))) {
      if (hit) this.#onChange(this.#objects.filter((each) => each !== hit));
      else if (this.#sizes.has(label)) this.#onChange([...this.#objects, [label, ...start.map(rounded), ...this.#sizes.get(label)]]);
    }
  }

  #draw() {
    const shapes = [...this.#objects, ...(this.#dragged ? [this.#dragged] : [])].flatMap(([label, x, y, width, height]) => [
      svgElement("rect", { x: percent(x - width / 2), y: percent(y - height / 2), width: percent(width), height: percent(height) }),
      svgElement("circle", { cx: percent(x), cy: percent(y), r: 5 }),
      svgElement("text", { x: percent(x), y: percent(y), dy: -10 }, label),
    ]);
    fill(this.#svg, shapes);
  }
}
