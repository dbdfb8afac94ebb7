// The editor's buttons and texts on a camera's card.

import { changesBetween, toCommand, toRequest, toYaml } from "./changes.js";
import { setOptions, setText } from "./dom.js";
import { Drawing } from "./drawing.js";
import { Gestures } from "./gestures.js";
import { postJson } from "./requests.js";
import { MAX_SHAPES, NOUNS, directions, firstMistake, isComplete, isNamed, nameOf } from "./shapes.js";
import { paintSketch } from "./sketch.js";
import { ARROWS } from "./words.js";

const SAVE_TIMEOUT_MS = 120_000;
const HOW_TO_DRAW = {
  zones: "Tap each corner of the zone, then press Done.",
  lines: "Tap both ends of the line, or drag from one to the other.",
  ignore: "Tap each corner of the area, then press Done.",
  mask: "Tap each corner of the area, then press Done.",
  region: "Drag across the part of the picture that the model should see.",
};
const WHAT_IS_LEFT_OUT = {
  mask: "The area is blank for the model, and in every new picture and clip.",
  region: "Nothing outside the region is found or counted.",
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
const HOW_TO_SIZE = "If it is a rectangle on the ground, give its sides to measure speeds.";

let inUse = null; // The editor that was touched last gets the keys.
document.addEventListener("keydown", (event) => inUse?.onKey(event));

export class Editor {
  #name;
  #root;
  #camera = { tools: [], state: {} }; // Its entry in the page's status.
  #configPath = "";
  #savingOver = null; // The config's sha256, from a press of Save until the status shows what became of it.
  #outcome = {}; // What the last Save ended in: `done` or `failure`, a sentence that stays until the next edit.
  #drawing = new Drawing(() => this.#tell({}));
  #gestures;
  #resizes = new ResizeObserver(() => {
    this.#find(".editor").style.minHeight = ""; // The height that it needed at another width would be a gap.
    this.#show();
  });
  #askBeforeLeaving = (event) => {
    if (this.#changes().length || this.#drawing.unfinished?.points.length) event.preventDefault();
  };

  constructor(name, root) {
    [this.#name, this.#root] = [name, root];
    const [drawing, sketch] = [this.#drawing, this.#find(".sketch")];
    this.#gestures = new Gestures(sketch, drawing, () => this.#show());
    sketch.setAttribute("aria-label", `Zones and lines of ${name}`);
    for (const type of ["pointerdown", "focusin"]) root.addEventListener(type, () => (inUse = this));
    for (const button of this.#all("[data-kind]")) button.onclick = (event) => this.#begin(button.dataset.kind, event);
    this.#find(".shapes").onchange = ({ target }) => drawing.select(target.value || null);
    this.#find(".name").oninput = ({ target }) => drawing.rename(target.value.trim().replace(/\s+/g, "_"));
    this.#find(".way-in").onchange = ({ target }) => drawing.setSetting("in", target.value || undefined);
    for (const input of this.#all(".metres")) input.oninput = () => drawing.setSetting("size_m", this.#typedSize());
    const actions = {
      ".save": () => this.#save(),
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
    addEventListener("beforeunload", this.#askBeforeLeaving);
  }

  update(camera, configPath) {
    [this.#camera, this.#configPath] = [camera, configPath];
    if (camera.sha256 !== this.#savingOver) this.#savingOver = null;
    this.#drawing.configure(camera);
    this.#show();
  }

  onKey(event) {
    const { key, target } = event;
    if (!this.#root.offsetParent || this.#savingOver) return; // Another view is shown, or Save is under way.
    const leavesField = target.matches("input") ? /^(Enter|Escape)$/ : target.matches("select") ? /^Enter$/ : null;
    if (leavesField?.test(key) && this.#root.contains(target)) this.#find(".sketch").focus();
    else if (target.matches("input") || !this.#gestures.key(event)) return;
    event.preventDefault();
  }

  close() {
    this.#resizes.disconnect();
    removeEventListener("beforeunload", this.#askBeforeLeaving);
    if (inUse === this) inUse = null;
  }

  #find = (selector) => this.#root.querySelector(selector);
  #all = (selector) => [...this.#root.querySelectorAll(selector)];
  #shapes = () => this.#drawing.shapes.filter(isComplete);
  #changes = () => changesBetween(this.#drawing.configured, this.#shapes());

  #begin(kind, { detail: clicks }) {
    if (this.#drawing.unfinished?.kind === kind) return this.#drawing.finish();
    this.#gestures.cursor = clicks ? null : [0.5, 0.5]; // No clicks: the button was pressed with a key.
    this.#drawing.begin(kind);
    this.#find(".sketch").focus({ preventScroll: true });
  }

  #typedSize() {
    const typed = this.#all(".metres").map(({ value }) => value.trim().replace(",", "."));
    return typed.some(Boolean) ? typed.map(Number) : undefined;
  }

  async #save() {
    const drawing = this.#drawing;
    drawing.select(null);
    const [overtaken] = drawing.takeOvertaken();
    if (overtaken) {
      const what = `the ${nameOf(overtaken)} was changed in the config meanwhile`;
      return this.#tell({ failure: `Not saved: ${what}. Press Save again to replace it, or Discard all to keep it.` });
    }
    const changes = toRequest(drawing.configured, this.#shapes());
    this.#savingOver = this.#camera.sha256;
    this.#tell({});
    try {
      await postJson("page/save", { sha256: this.#savingOver, camera: this.#name, changes }, SAVE_TIMEOUT_MS);
      this.#tell({ done: "Saved, and in force." });
    } catch ({ message }) {
      this.#savingOver = null;
      this.#tell({ failure: `Save failed: ${message}` });
    }
  }

  #tell(outcome) {
    this.#outcome = outcome;
    this.#show();
  }

  #show() {
    const [drawing, changes, { done, failure }] = [this.#drawing, this.#changes(), this.#outcome];
    const mistake = changes.length ? firstMistake(this.#shapes()) : undefined;
    const isReady = changes.length > 0 && !mistake && drawing.unfinished?.kind !== "region";
    const isSaving = Boolean(this.#savingOver);
    this.#root.classList.toggle("drawing", Boolean(drawing.unfinished));
    this.#root.classList.toggle("editing", Boolean(drawing.selected));
    for (const part of this.#all(".sketch, [data-kind], .shapes, .editor .tools")) part.inert = isSaving;
    this.#showTools();
    this.#showButtons({ save: isReady && !isSaving, discard: changes.length });
    this.#showFields();
    this.#find(".handover").hidden = !isReady;
    setText(this.#find(".mistake"), mistake ?? failure);
    setText(this.#find(".outcome"), isSaving ? "Saving…" : done);
    setText(this.#find(".command"), isReady && toCommand(this.#configPath, this.#name, changes));
    setText(this.#find(".yaml"), isReady && toYaml(this.#name, changes));
    this.#showPanel(drawing.selected || changes.length || drawing.canUndo || drawing.canRedo || done);
    const marks = { counts: this.#camera.state, cursor: this.#gestures.cursor, sized: this.#sized() };
    paintSketch(this.#find(".sketch"), drawing, marks);
  }

  // While there is an edit to undo or redo, it never shrinks: a shorter page would scroll the buttons away.
  #showPanel(isOpen) {
    const [panel, { canUndo, canRedo }] = [this.#find(".editor"), this.#drawing];
    panel.hidden = !isOpen;
    panel.style.minHeight = canUndo || canRedo ? `${panel.getBoundingClientRect().height}px` : "";
  }

  #showTools() {
    const { shapes, selected, unfinished } = this.#drawing;
    for (const button of this.#all("[data-kind]")) {
      const { kind } = button.dataset;
      button.hidden = !this.#camera.tools.includes(kind);
      button.disabled = !this.#drawing.hasRoomFor(kind) && unfinished?.kind !== kind;
      button.title = button.disabled ? `A camera can have ${MAX_SHAPES} of these.` : "";
      button.setAttribute("aria-pressed", unfinished?.kind === kind);
    }
    const number = (area) => shapes.filter(({ kind }) => kind === area.kind).indexOf(area) + 1;
    const title = (shape) => {
      if (isNamed(shape.kind)) return `${shape.name} (${NOUNS[shape.kind]})`;
      return shape.kind === "region" ? NOUNS.region : `${NOUNS[shape.kind]} ${number(shape)}`;
    };
    const options = [["", "Edit a shape…"], ...shapes.map((shape) => [shape.id, title(shape)])];
    this.#find(".shapes").disabled = !shapes.length;
    setOptions(this.#find(".shapes"), options, selected?.id ?? "");
  }

  #showButtons({ save, discard }) {
    const { selected, canUndo: undo, canRedo: redo, canDeleteCorner } = this.#drawing;
    const usable = { save, undo, redo, discard, done: selected, delete: selected, "delete-corner": canDeleteCorner };
    for (const [name, isUsable] of Object.entries(usable)) this.#find(`.${name}`).disabled = !isUsable;
  }

  #showFields() {
    const [{ selected, unfinished }, sized] = [this.#drawing, this.#sized()];
    const [name, wayIn] = [this.#find(".name"), this.#find(".way-in")];
    this.#find(".fields").hidden = !isNamed(selected?.kind);
    setValue(name, selected?.name);
    wayIn.hidden = !(selected?.kind === "lines" && !unfinished && this.#camera.tools.includes("in"));
    if (!wayIn.hidden) {
      const ways = directions(selected.points).map((way) => [way, `In is ${way} ${ARROWS[way]}`]);
      setOptions(wayIn, [["", "No way in"], ...ways], selected.settings.in ?? "");
    }
    for (const label of this.#all(".side")) label.hidden = !sized;
    this.#all(".metres").forEach((input, at) => setValue(input, sized?.settings.size_m?.[at]));
    this.#find(".keys").hidden = !selected;
    setText(this.#find(".hint"), selected && [this.#hint(selected.kind, unfinished), sized && HOW_TO_SIZE].join(" "));
  }

  // The selected shape, if it is a zone that has a size or could have one.
  #sized() {
    const zone = this.#drawing.selected;
    if (zone?.kind !== "zones" || !this.#camera.tools.includes("size_m")) return undefined;
    return zone.points.length === 4 || zone.settings.size_m ? zone : undefined;
  }

  #hint(kind, unfinished) {
    const how = unfinished ? HOW_TO_DRAW[kind] : "Drag the shape or one of its points.";
    if (kind in WHAT_IS_LEFT_OUT) return `${how} ${WHAT_IS_LEFT_OUT[kind]}`;
    const findsObjects = this.#camera.tools.includes("lines");
    return findsObjects ? `${how} ${WHAT_COUNTS[kind]} ${WHERE_THE_DOT_IS[this.#camera.anchor]}` : how;
  }
}

// Leaves alone what is being typed.
function setValue(input, value) {
  if (document.activeElement !== input) input.value = value || "";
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
