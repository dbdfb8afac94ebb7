// The Teach view: gathers a camera's frames, has their objects marked, and shows the command that teaches from them.

import { byId, element, fill, setOptions, setText } from "./dom.js";
import { copy } from "./editor.js";
import { Marker } from "./marker.js";
import { getJson, postJson } from "./requests.js";
import { teachCommand } from "./teach-command.js";

const LEAST_FRAMES = 3; // With an object. `edged teach` refuses fewer.
const ADVISED_FRAMES = 12;

const part = (name) => byId(`teach-${name}`);

export class TeachView {
  #marker = new Marker(part("marks"), () => part("label").value.trim(), (objects) => this.#mark(objects));
  #status = null;
  #camera = "";
  #dataset = null; // As the device last described it.
  #chosen = null; // The name of the frame that is shown.
  #drafts = new Map(); // Objects that are marked and not yet saved, by the frame's name.
  #asked = 0; // Counts the requests, so that a late answer does not replace a newer one.
  #changing = false;
  #refreshing = false;

  constructor() {
    const on = (name, act) => part(name).addEventListener("click", act);
    on("gather", () => this.#change(this.#dataset.gathering ? "stop" : "gather"));
    on("take", () => this.#change("take"));
    on("clear", () => confirm(`Delete all the frames and labels of ${this.#camera}?`) && this.#change("clear"));
    on("undo", () => this.#mark(this.#objects.slice(0, -1)));
    on("save", () => this.#finishFrame("label", this.#objects));
    on("delete", () => this.#finishFrame("delete"));
    on("copy-command", ({ target }) => copy(part("command"), target));
    on("frames", ({ target }) => target.value && this.#choose(target.value));
    part("frame").addEventListener("load", ({ target }) => {
      target.parentElement.style.setProperty("--shape", target.naturalWidth / target.naturalHeight);
    });
    addEventListener("beforeunload", (event) => this.#hasUnsaved && event.preventDefault());
    part("label").addEventListener("input", () => this.#show());
    part("cameras").addEventListener("change", ({ target }) => this.#open(target.value));
  }

  update(status = this.#status) {
    this.#status = status;
    if (part("view").hidden || !status) return;
    const names = Object.keys(status.cameras);
    if (!names.includes(this.#camera)) this.#open(names[0] ?? "");
    else if (!this.#changing && !this.#refreshing) this.#refresh();
    setOptions(part("cameras"), names.map((name) => [name, name]), this.#camera);
  }

  get #url() {
    return `page/teach/${encodeURIComponent(this.#camera)}`;
  }

  get #objects() {
    return this.#drafts.get(this.#chosen) ?? this.#dataset.frames.find(({ name }) => name === this.#chosen)?.objects ?? [];
  }

  get #hasUnsaved() {
    return this.#dataset?.frames.some(({ name }) => this.#drafts.has(name));
  }

  #open(camera) {
    [this.#camera, this.#dataset] = [camera, null];
    this.#marker.forgetSizes();
    setText(part("mistake"), camera ? "" : "There is no camera to teach from.");
    this.#show();
    if (camera) this.#refresh();
  }

  async #ask(answer) {
    const number = ++this.#asked;
    const dataset = await answer;
    if (number !== this.#asked) return;
    const last = dataset.frames.flatMap(({ objects }) => objects ?? []).at(-1);
    if (last && !this.#dataset) part("label").value = last[0];
    this.#dataset = dataset;
  }

  async #refresh() {
    this.#refreshing = true;
    await this.#ask(getJson(this.#url)).catch((error) => error.status && setText(part("mistake"), error.message));
    this.#refreshing = false;
    this.#show();
  }

  // Gives whether the device made the change.
  async #change(action, body) {
    if (this.#changing) return false;
    this.#changing = true;
    const failure = await this.#ask(postJson(`${this.#url}/${action}`, body)).catch((error) => error.message);
    this.#changing = false;
    setText(part("mistake"), failure);
    this.#show();
    return !failure;
  }

  async #finishFrame(action, body) {
    const name = this.#chosen;
    if (!(await this.#change(`frames/${encodeURIComponent(name)}/${action}`, body))) return;
    this.#drafts.delete(name);
    this.#choose(null);
  }

  #mark(objects) {
    this.#drafts.set(this.#chosen, objects);
    this.#show();
  }

  #choose(name) {
    this.#chosen = name;
    this.#show();
  }

  #show() {
    const { frames = [], gathering = false, withheld = 0 } = this.#dataset ?? {};
    if (!frames.some(({ name }) => name === this.#chosen)) this.#chosen = frames.find(({ objects }) => !objects)?.name;
    setText(part("gather"), gathering ? "Stop gathering" : "Gather frames");
    part("gather").disabled = part("take").disabled = !this.#dataset;
    part("clear").disabled = !frames.length && !withheld;
    setText(part("progress"), this.#dataset && progress(this.#dataset));
    fill(part("frames"), frames.map((frame, at) => this.#frameButton(frame, at + 1)));

    const saved = frames.flatMap(({ objects }) => objects ?? []);
    const labels = [...new Set(saved.map(([label]) => label))];
    fill(part("labels"), labels.map((label) => new Option(label)));
    part("marking").hidden = !this.#chosen;
    if (this.#chosen) this.#showFrame(saved);

    const count = frames.filter(({ objects }) => objects?.length).length;
    const isReady = count >= LEAST_FRAMES && this.#camera in this.#status.cameras;
    part("handover").hidden = !isReady;
    if (!isReady) return;
    const advice = count < ADVISED_FRAMES ? `Only ${count} frames show an object, and ${ADVISED_FRAMES} would be better. ` : "";
    setText(part("advice"), `${advice}To teach a detector and have the camera use it, run this on the device.`);
    setText(part("command"), teachCommand(this.#status, this.#camera, this.#dataset));
  }

  #showFrame(saved) {
    const [picture, objects] = [part("frame"), this.#objects];
    const source = `${this.#url}/frames/${encodeURIComponent(this.#chosen)}`;
    if (picture.getAttribute("src") !== source) picture.src = source;
    const hasSize = this.#marker.show(objects, saved);
    const tap = "Tap the middle of every one. Tap a dot to remove it, or drag to draw another size.";
    setText(part("hint"), hasSize ? tap : "Name the object, and drag a box around one to give its size.");
    setText(part("save"), objects.length ? "Save and go on" : "Save as empty");
    part("undo").disabled = !objects.length;
  }

  #frameButton({ name, objects }, number) {
    const button = element("button", "", `${number}${objects && !this.#drafts.has(name) ? " ✓" : ""}`);
    button.value = name;
    button.setAttribute("aria-pressed", name === this.#chosen);
    return button;
  }
}

function progress({ frames, gathering, withheld, failure }) {
  const labelled = frames.filter(({ objects }) => objects).length;
  return [
    failure && `Gathering has ended: ${failure}.`,
    gathering && "Gathering, also while this page is closed. Let a few of the objects pass the camera.",
    frames.length ? `${labelled} of ${frames.length} frames are labelled.` : "There are no frames yet.",
    withheld && `${withheld} are not shown, since the camera is private or has a newer mask.`,
  ].filter(Boolean).join(" ");
}
