// A camera's card: its picture, its counts and its rates.

import { Controls } from "./controls.js";
import { element, fill, fromTemplate, setBadge, setText, svgElement } from "./dom.js";
import { Editor } from "./editor.js";
import { Plot } from "./plot.js";
import { crossings, privacyOf, total } from "./words.js";

const ABSENT = {
  offline: "The camera is offline",
  paused: "The camera is paused",
  closed: "The camera is outside its hours",
  unknown: "The device does not answer",
};

export class CameraCard {
  root = fromTemplate("camera");
  inView = false;
  #plots = [new Plot("Camera", "fps"), new Plot("Inferred", "fps"), new Plot("Latency", "ms")];
  #editor;
  #controls;
  #observer;
  #absence = null; // Why the camera gives no pictures.
  #privacy = null;
  #label; // What a classifier has published: null if it is unknown, and undefined for other models.
  #classes = [];
  #failure = null;
  #painted = false;
  #decoding = false;
  #next = null;

  constructor(name, onViewChange) {
    this.#editor = new Editor(name, this.root);
    this.#controls = new Controls(name, this.root);
    setText(this.#find("h2"), name);
    this.#find(".picture").setAttribute("aria-label", `Live picture of ${name}`);
    this.#find(".plots").append(...this.#plots.map((plot) => plot.root));
    this.#observer = new IntersectionObserver((changes) => {
      this.inView = changes.at(-1).isIntersecting;
      onViewChange();
    });
    this.#observer.observe(this.#find(".stage"));
  }

  update(camera, health = { state: "offline" }, configPath, problem) {
    this.#editor.update(camera, configPath);
    this.#controls.update(camera, health);
    if (privacyOf(camera) !== this.#privacy) this.#erase();
    [this.#privacy, this.#label] = [privacyOf(camera), camera.state.label];
    this.#find(".private").hidden = !camera.private;
    const absent = ABSENT[health.reason === "closed" ? "closed" : health.state];
    this.#setState(health.state, absent && problem ? `${absent}: ${problem}` : absent);
    const reason = health.reason === health.state ? null : health.reason; // The other badge says that.
    setBadge(this.#find(".coverage"), health.watching ? "watching" : reason && `not watching: ${reason}`);
    setText(this.#find(".model"), camera.model);
    const chips = counts(camera.state).map(([what, count]) => element("li", "", what, element("b", "", count)));
    fill(this.#find(".counts"), chips);
    const figures = [health.source_fps, health.inference_fps, health.latency_ms?.p50];
    this.#plots.forEach((plot, at) => plot.add(figures[at]));
  }

  disconnect() {
    this.#label &&= null;
    this.#setState("unknown", ABSENT.unknown);
    setBadge(this.#find(".coverage"), null);
  }

  // Says why no pictures come, or with null stops saying so.
  setFailure(failure) {
    if (failure === this.#failure) return;
    this.#failure = failure;
    this.#showAbsence();
  }

  // A phone that cannot keep up skips to the newest picture.
  async show(notes, jpeg) {
    this.#next = { notes, jpeg };
    if (this.#decoding) return;
    this.#decoding = true;
    try {
      for (let next; (next = this.#next); ) {
        this.#next = null;
        this.#paint(await createImageBitmap(next.jpeg));
        this.#annotate(next.notes);
      }
    } finally {
      this.#decoding = false;
    }
  }

  close() {
    this.#observer.disconnect();
    this.#editor.close();
  }

  #find = (selector) => this.root.querySelector(selector);

  #setState(state, absence) {
    this.#absence = absence;
    setBadge(this.#find(".state"), state);
    this.#showAbsence();
    if (state === "online") this.#showClasses();
    else this.#annotate({ anchors: [], classes: [] });
  }

  #showAbsence() {
    setText(this.#find(".absent"), this.#absence ?? this.#failure ?? (this.#painted ? "" : "Waiting for a picture…"));
  }

  // A camera that is paused or offline sends no picture to replace the last.
  #erase() {
    const canvas = this.#find(".picture");
    canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
    this.#painted = false;
  }

  #paint(bitmap) {
    const canvas = this.#find(".picture");
    const { width, height } = bitmap;
    if (canvas.width !== width || canvas.height !== height) {
      Object.assign(canvas, { width, height });
      this.#find(".view").style.setProperty("--shape", width / height);
    }
    canvas.getContext("2d").drawImage(bitmap, 0, 0);
    bitmap.close();
    this.#painted = true;
    this.#showAbsence();
  }

  #annotate({ anchors, classes }) {
    this.#classes = classes;
    const dot = ([x, y]) => svgElement("circle", { cx: `${100 * x}%`, cy: `${100 * y}%`, r: 4 });
    fill(this.#find(".anchors"), anchors.map(dot));
    this.#showClasses();
  }

  // The published label leads. The guesses are those for one frame, and may differ from it.
  #showClasses() {
    const guesses = this.#classes.map(([label, score]) => `${label} ${Math.round(100 * score)}%`).join(" · ");
    const lines = this.#label === undefined ? [] : [this.#label ?? "unknown", guesses && `This frame: ${guesses}`];
    fill(this.#find(".classes"), lines.map((line) => element("li", "", line)));
  }
}

function counts({ objects = {}, zones = {}, zone_labels = {}, lines = {}, kinds = {} }) {
  return [
    ...Object.entries(lines).map(([name, entry]) => [name, crossings(entry)]),
    ...Object.entries(zone_labels).map(([name, now]) => [name, now ?? "unknown"]),
    ...Object.entries(zones).map(([name, inside]) => [`in ${name}`, total(inside)]),
    ...Object.entries(objects),
    ...Object.entries(kinds).filter(([, kind]) => kind).map(([label, kind]) => [`last ${label}`, kind]),
  ];
}
