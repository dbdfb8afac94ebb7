// Drawing zones, lines and ignored areas on a picture, by mouse or finger. Nothing is sent to the device.

import { setText } from "./dom.js";
import { MAX_POINTS, freeName, hasRoom, isComplete, toYaml } from "./shapes.js";

const REACH_PX = 18; // A touch this near a corner takes hold of it.
const SNAP = 0.02; // A point this near the picture's edge goes onto it.
const COLOURS = { zones: "#ffd60a", lines: "#ff6ad5", ignore: "#ff6b5e" };
const HINTS = {
  zones: "Tap each corner of the zone. Drag a corner to move it.",
  lines: "Tap both ends of the line, or drag from one to the other.",
  ignore: "Tap each corner of the area in which nothing should count.",
  done: "Paste this into the config file. The page changes nothing itself.",
};

export class Editor {
  config = null; // The camera's zones, lines and ignore, as they run now.
  #shapes = [];
  #active = null;
  #held = null; // The point under the finger.
  #camera;
  #root;
  #canvas;
  #resizes = new ResizeObserver(() => this.#paint());

  constructor(camera, root) {
    [this.#camera, this.#root] = [camera, root];
    this.#canvas = this.#find(".sketch");
    for (const button of this.#kindButtons()) button.onclick = () => this.#toggle(button.dataset.kind);
    this.#canvas.onpointerdown = (event) => this.#press(event);
    this.#canvas.onpointermove = (event) => this.#drag(event);
    this.#canvas.onpointerup = this.#canvas.onpointercancel = () => (this.#held = null);
    this.#find(".name").oninput = (event) => this.#rename(event.target.value);
    this.#find(".undo").onclick = () => this.#undo();
    this.#find(".clear").onclick = () => this.#clear();
    this.#find(".copy").onclick = () => this.#copy();
    this.#resizes.observe(this.#canvas);
  }

  close() {
    this.#resizes.disconnect();
  }

  #find = (selector) => this.#root.querySelector(selector);
  #kindButtons = () => this.#root.querySelectorAll("[data-kind]");

  #toggle(kind) {
    const starts = this.#active?.kind !== kind;
    this.#shapes = this.#shapes.filter(isComplete);
    this.#active = null;
    if (starts && !hasRoom(kind, this.config, this.#shapes)) {
      return this.#show("A camera can have no more of these; remove one from its config first.");
    }
    if (starts) {
      this.#active = { kind, name: freeName(kind, this.config, this.#shapes), points: [] };
      this.#shapes.push(this.#active);
      this.#find(".name").value = this.#active.name;
    }
    this.#show();
  }

  #press(event) {
    if (!this.#active || !event.isPrimary || event.button) return;
    const { kind, points } = this.#active;
    const { width, height } = this.#canvas.getBoundingClientRect();
    const at = this.#place(event);
    this.#held = points.find(([x, y]) => Math.hypot((x - at[0]) * width, (y - at[1]) * height) < REACH_PX);
    if (!this.#held && points.length < MAX_POINTS[kind]) points.push((this.#held = at));
    this.#canvas.setPointerCapture(event.pointerId);
    this.#show();
  }

  #drag(event) {
    if (!this.#held || !this.#active || !event.isPrimary) return;
    const { kind, points } = this.#active;
    const [x, y] = this.#place(event);
    if (kind === "lines" && points.length === 1) {
      // A tap wobbles, so only a clear stroke draws the other end.
      if (Math.hypot(x - points[0][0], y - points[0][1]) < 0.05) return;
      points.push((this.#held = []));
    }
    Object.assign(this.#held, [x, y]);
    this.#show();
  }

  #place({ clientX, clientY }) {
    const { left, top, width, height } = this.#canvas.getBoundingClientRect();
    const tidy = (share) => (share < SNAP ? 0 : share > 1 - SNAP ? 1 : Number(share.toFixed(3)));
    return [tidy((clientX - left) / width), tidy((clientY - top) / height)];
  }

  #rename(typed) {
    const { kind } = this.#active;
    const others = this.#shapes.filter((shape) => shape !== this.#active);
    this.#active.name = typed.trim().replace(/[^\w-]+/g, "_") || freeName(kind, this.config, others);
    this.#show();
  }

  #undo() {
    if (this.#active) this.#active.points.pop();
    else this.#shapes.pop();
    this.#show();
  }

  #clear() {
    [this.#shapes, this.#active] = [[], null];
    this.#show();
  }

  async #copy() {
    const yaml = this.#find(".yaml");
    let copied = true;
    try {
      await navigator.clipboard.writeText(yaml.textContent);
    } catch {
      // Browsers give the clipboard API only to HTTPS and localhost.
      getSelection().selectAllChildren(yaml);
      copied = document.execCommand("copy");
    }
    this.#show(copied ? "Copied. Paste it into the config file." : "Copy the selected text.");
  }

  #show(remark) {
    const kind = this.#active?.kind;
    const yaml = toYaml(this.#camera, this.config, this.#shapes);
    for (const button of this.#kindButtons()) button.setAttribute("aria-pressed", button.dataset.kind === kind);
    this.#root.classList.toggle("drawing", Boolean(kind));
    this.#find(".editor").hidden = !this.#shapes.length && !remark;
    this.#find(".name").hidden = !kind || kind === "ignore";
    this.#find(".copy").disabled = !yaml;
    setText(this.#find(".hint"), remark ?? HINTS[kind] ?? HINTS.done);
    setText(this.#find(".yaml"), yaml);
    this.#paint();
  }

  #paint() {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const scale = this.#shapes.length ? devicePixelRatio : 0;
    Object.assign(this.#canvas, { width: width * scale, height: height * scale });
    const pen = this.#canvas.getContext("2d");
    pen.scale(scale, scale);
    for (const shape of this.#shapes) {
      const points = shape.points.map(([x, y]) => [x * width, y * height]);
      paintShape(pen, points, COLOURS[shape.kind], shape === this.#active ? 7 : 3);
    }
  }
}

function paintShape(pen, points, colour, cornerRadius) {
  Object.assign(pen, { strokeStyle: colour, fillStyle: `${colour}38`, lineWidth: 2.5, lineJoin: "round" });
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.closePath();
  pen.fill("evenodd");
  pen.stroke();
  Object.assign(pen, { strokeStyle: "#000", fillStyle: colour, lineWidth: 1.5 });
  for (const point of points) {
    pen.beginPath();
    pen.arc(...point, cornerRadius, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
  }
}
