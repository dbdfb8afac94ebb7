import { element, fill, fromTemplate, setBadge, setText } from "./dom.js";
import { Editor } from "./editor.js";
import { Plot } from "./plot.js";

const ABSENT = { offline: "The camera is offline", paused: "The camera is paused" };

export class CameraCard {
  root = fromTemplate("camera");
  inView = false;
  #plots = [new Plot("Camera", "fps"), new Plot("Inferred", "fps"), new Plot("Latency", "ms")];
  #editor;
  #observer;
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

  update(camera, health = { state: "offline" }) {
    this.#editor.config = camera;
    setBadge(this.#find(".badge"), health.state);
    setText(this.#find(".model"), camera.model);
    setText(this.#find(".absent"), ABSENT[health.state]);
    const chips = counts(camera.state).map(([what, count]) => element("li", "", what, element("b", "", count)));
    fill(this.#find(".counts"), chips);
    const figures = [health.source_fps, health.inference_fps, health.latency_ms?.p50];
    this.#plots.forEach((plot, at) => plot.add(figures[at]));
  }

  // A phone that cannot keep up skips to the newest picture.
  async show(jpeg) {
    this.#next = jpeg;
    if (this.#decoding) return;
    this.#decoding = true;
    try {
      for (let next; (next = this.#next); ) {
        this.#next = null;
        this.#paint(await createImageBitmap(next));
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

  #paint(bitmap) {
    const canvas = this.#find(".picture");
    const { width, height } = bitmap;
    if (canvas.width !== width || canvas.height !== height) {
      Object.assign(canvas, { width, height });
      this.#find(".view").style.setProperty("--shape", width / height);
    }
    canvas.getContext("2d").drawImage(bitmap, 0, 0);
    bitmap.close();
  }
}

function counts({ label, objects = {}, zones = {}, lines = {} }) {
  const total = (inside) => Object.values(inside).reduce((sum, count) => sum + count, 0);
  const ways = ({ by_label, ...crossed }) => Object.entries(crossed).map(([way, count]) => `${count} ${way}`);
  return [
    ...(label ? [["now", label]] : []),
    ...Object.entries(lines).map(([name, crossed]) => [name, ways(crossed).join(" · ")]),
    ...Object.entries(zones).map(([name, inside]) => [`in ${name}`, total(inside)]),
    ...Object.entries(objects),
  ];
}
