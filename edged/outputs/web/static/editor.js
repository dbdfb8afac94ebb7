// The editor's buttons and texts on a camera's card. Nothing is sent to the device: the user is handed the change.

import { changesBetween, toCommand, toYaml } from "./changes.js";
import { setOptions, setText } from "./dom.js";
import { Drawing } from "./drawing.js";
import { Gestures } from "./gestures.js";
import { MAX_SHAPES, NOUNS, directions, firstMistake, isComplete, isNamed } from "./shapes.js";
import { paintSketch } from "./sketch.js";
import { ARROWS } from "./words.js";

const HOW_TO_DRAW = {
  zones: "Tap each corner of the zone, then press Done.",
  lines: "Tap both ends of the line, or drag from one to the other.",
  ignore: "Tap each corner of the area, then press Done.",
  region: "Drag across the part of the picture that the model should see.",
};
const WHAT_COUNTS = {
  zones: "An object is in the zone while its white dot is.",
  lines: "An object counts when its white dot crosses the line.",
  ignore: "An object is ignored while its white dot is in the area.",
};
const WHERE_THE_DOT_IS = {
  bottom: "The dot is at the foot of its box, so draw on the ground.",
  center: "The dot is in the middle of its box.",
};

let inUse = null; // The editor that was touched last gets the keys.
document.addEventListener("keydown", (event) => inUse?.onKey(event));

export class Editor {
  #name;
  #root;
  #camera = { tools: [], state: {} }; // Its entry in the page's status.
  #configPath = "";
  #drawing = new Drawing(() => this.#show());
  #gestures;
  #resizes = new ResizeObserver(() => this.#show());

  constructor(name, root) {
    [this.#name, this.#root] = [name, root];
    const [drawing, sketch] = [this.#drawing, this.#find(".sketch")];
    this.#gestures = new Gestures(sketch, drawing, () => this.#show());
    sketch.setAttribute("aria-label", `Zones and lines of ${name}`);
    for (const type of ["pointerdown", "focusin"]) root.addEventListener(type, () => (inUse = this));
    for (const button of this.#kindButtons()) button.onclick = (event) => this.#begin(button.dataset.kind, event);
    this.#find(".shapes").onchange = ({ target }) => drawing.select(target.value || null);
    this.#find(".name").oninput = ({ target }) => drawing.rename(target.value.trim().replace(/\s+/g, "_"));
    this.#find(".way-in").onchange = ({ target }) => drawing.setSetting("in", target.value || undefined);
    const actions = {
      ".done": () => drawing.select(null),
      ".delete-corner": () => drawing.deleteCorner(),
      ".delete": () => drawing.deleteShape(),
      ".undo": () => drawing.undo(),
      ".redo": () => drawing.redo(),
      ".discard": () => drawing.discard(),
      ".copy-command": ({ target }) => copy(this.#find(".command"), target),
      ".copy-yaml": ({ target }) => copy(this.#find(".yaml"), target),
    };
    for (const [selector, action] of Object.entries(actions)) this.#find(selector).onclick = action;
    this.#resizes.observe(sketch);
  }

  update(camera, configPath) {
    [this.#camera, this.#configPath] = [camera, configPath];
    this.#drawing.configure(camera);
    this.#show();
  }

  onKey(event) {
    const { key, target } = event;
    if (!this.#root.offsetParent) return; // The history is in view.
    const leavesField = target.matches("input") ? /^(Enter|Escape)$/ : target.matches("select") ? /^Enter$/ : null;
    if (leavesField?.test(key) && this.#root.contains(target)) this.#find(".sketch").focus();
    else if (target.matches("input") || !this.#gestures.key(event)) return;
    event.preventDefault();
  }

  close() {
    this.#resizes.disconnect();
    if (inUse === this) inUse = null;
  }

  #find = (selector) => this.#root.querySelector(selector);
  #kindButtons = () => this.#root.querySelectorAll("[data-kind]");

  #begin(kind, { detail: clicks }) {
    if (this.#drawing.unfinished?.kind === kind) return this.#drawing.finish();
    this.#gestures.cursor = clicks ? null : [0.5, 0.5]; // No clicks: the button was pressed with a key.
    this.#drawing.begin(kind);
    this.#find(".sketch").focus({ preventScroll: true });
  }

  #show() {
    const drawing = this.#drawing;
    const shapes = drawing.shapes.filter(isComplete);
    const changes = changesBetween(drawing.configured, shapes);
    const mistake = changes.length ? firstMistake(shapes) : undefined;
    const handsOver = changes.length > 0 && !mistake && drawing.unfinished?.kind !== "region";
    this.#root.classList.toggle("drawing", Boolean(drawing.unfinished));
    this.#find(".editor").hidden = !(drawing.selected || changes.length || drawing.canUndo || drawing.canRedo);
    this.#showTools();
    this.#showSelection();
    this.#find(".undo").disabled = !drawing.canUndo;
    this.#find(".redo").disabled = !drawing.canRedo;
    this.#find(".discard").disabled = !changes.length;
    this.#find(".handover").hidden = !handsOver;
    setText(this.#find(".mistake"), mistake);
    setText(this.#find(".command"), handsOver && toCommand(this.#configPath, this.#name, changes));
    setText(this.#find(".yaml"), handsOver && toYaml(this.#name, changes));
    paintSketch(this.#find(".sketch"), drawing, this.#camera.state, this.#gestures.cursor);
  }

  #showTools() {
    const { shapes, selected, unfinished } = this.#drawing;
    for (const button of this.#kindButtons()) {
      const { kind } = button.dataset;
      button.hidden = !this.#camera.tools.includes(kind);
      button.disabled = !this.#drawing.hasRoomFor(kind) && unfinished?.kind !== kind;
      button.title = button.disabled ? `A camera can have ${MAX_SHAPES} of these.` : "";
      button.setAttribute("aria-pressed", unfinished?.kind === kind);
    }
    const areas = shapes.filter(({ kind }) => kind === "ignore");
    const title = (shape) =>
      shape.name ? `${shape.name} (${NOUNS[shape.kind]})` : `${NOUNS[shape.kind]} ${areas.indexOf(shape) + 1 || ""}`;
    const options = [["", "Edit a shape…"], ...shapes.map((shape) => [shape.id, title(shape)])];
    this.#find(".shapes").hidden = !shapes.length;
    setOptions(this.#find(".shapes"), options, selected?.id ?? "");
  }

  #showSelection() {
    const { selected, unfinished, canDeleteCorner } = this.#drawing;
    const [name, wayIn] = [this.#find(".name"), this.#find(".way-in")];
    name.hidden = !isNamed(selected?.kind);
    if (document.activeElement !== name) name.value = selected?.name ?? "";
    wayIn.hidden = !(selected?.kind === "lines" && !unfinished && this.#camera.tools.includes("in"));
    if (!wayIn.hidden) {
      const ways = directions(selected.points).map((way) => [way, `In is ${way} ${ARROWS[way]}`]);
      setOptions(wayIn, [["", "No way in"], ...ways], selected.settings.in ?? "");
    }
    for (const selector of [".done", ".delete", ".keys"]) this.#find(selector).hidden = !selected;
    this.#find(".delete-corner").hidden = !canDeleteCorner;
    setText(this.#find(".hint"), selected && this.#hint(selected.kind, unfinished));
  }

  #hint(kind, unfinished) {
    const how = unfinished ? HOW_TO_DRAW[kind] : "Drag the shape or one of its points.";
    if (kind === "region") return `${how} Nothing outside the region is found or counted.`;
    const findsObjects = this.#camera.tools.includes("lines");
    return findsObjects ? `${how} ${WHAT_COUNTS[kind]} ${WHERE_THE_DOT_IS[this.#camera.anchor]}` : how;
  }
}

export async function copy(source, button) {
  let copied = true;
  try {
    await navigator.clipboard.writeText(source.textContent);
  } catch {
    // Browsers give the clipboard API only to HTTPS and localhost.
    getSelection().selectAllChildren(source);
    copied = document.execCommand("copy");
  }
  button.dataset.label ??= button.textContent;
  setText(button, copied ? "Copied" : "Copy the selected text");
  setTimeout(() => setText(button, button.dataset.label), 3000);
}
