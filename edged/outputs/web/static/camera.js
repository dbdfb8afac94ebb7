// A camera's card: its picture, its counts and its rates.

import { element, fill, fromTemplate, setBadge, setText, svgElement } from "./dom.js";
import { Editor } from "./editor.js";
import { Plot } from "./plot.js";
import { crossings, total } from "./words.js";

const ABSENT = {
  offline: "The camera is offline",
  paused: "The camera is paused",
  unknown: "The device does not answer",
};

export class CameraCard {
  root = fromTemplate("camera");
  inView = false;
  #plots = [new Plot("Camera", "fps"), new Plot("Inferred", "fps"), new Plot("Latency", "ms")];
  #editor;
  #observer;
  #state = "offline";
  #failure = null;
  #painted = false;
  #decoding = false;
  #next = null;

  constructor(name, onViewChange) {
    this.#editor = new Editor(name, this.root);
    setText(this.#find("h2"), name);
    this.#find(".picture").setAttribute("aria-label", `Live picture of ${name}`);
    this.#find(".plots").append(...this.#plots.map((plot) => plot.root));
    this.#observer = new IntersectionObserver((changes) => {
      this.inView = changes.at(-1).isIntersecting;
      onViewChange();
    });
    this.#observer.observe(this.#find(".stage"));
  }

  update(camera, health = { state: "offline" }, configPath) {
    this.#editor.update(camera, configPath);
    this.#setState(health.state);
    const reason = health.reason === health.state ? null : health.reason; // The other badge says that.
    setBadge(this.#find(".coverage"), health.watching ? "watching" : reason && `not watching: ${reason}`);
    setText(this.#find(".model"), camera.model);
    const chips = counts(camera.state).map(([what, count]) => element("li", "", what, element("b", "", count)));
    fill(this.#find(".counts"), chips);
    const figures = [health.source_fps, health.inference_fps, health.latency_ms?.p50];
    this.#plots.forEach((plot, at) => plot.add(figures[at]));
  }

  disconnect() {
    this.#setState("unknown");
    setBadge(this.#find(".coverage"), null);
  }

  // Says why no pictures come, or with null stops saying so.
  setFailure(failure) {
    if (failure === this.#failure) return;
    this.#failure = failure;
    this.#setState(this.#state);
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

  #setState(state) {
    this.#state = state;
    setBadge(this.#find(".state"), state);
    setText(this.#find(".absent"), ABSENT[state] ?? this.#failure ?? (this.#painted ? "" : "Waiting for a picture…"));
    if (state !== "online") this.#annotate({ anchors: [], classes: [] });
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
    this.#setState(this.#state);
  }

  #annotate({ anchors, classes }) {
    const dot = ([x, y]) => svgElement("circle", { cx: `${100 * x}%`, cy: `${100 * y}%`, r: 4 });
    const line = ([label, score]) => element("li", "", `${label} ${Math.round(100 * score)}%`);
    fill(this.#find(".anchors"), anchors.map(dot));
    fill(this.#find(".classes"), classes.map(line));
  }
}

function counts({ label, objects = {}, zones = {}, zone_labels = {}, lines = {}, kinds = {} }) {
  return [
    ...(label ? [["now", label]] : []),
    ...Object.entries(lines).map(([name, entry]) => [name, crossings(entry)]),
    ...Object.entries(zone_labels).map(([name, now]) => [name, now ?? "unknown"]),
    ...Object.entries(zones).map(([name, inside]) => [`in ${name}`, total(inside)]),
    ...Object.entries(objects),
    ...Object.entries(kinds).filter(([, kind]) => kind).map(([label, kind]) => [`last ${label}`, kind]),
  ];
}
