import { fromTemplate, setText } from "./dom.js";

const POINTS = 120; // One a second.
const [WIDTH, HEIGHT] = [100, 30];

// A figure and its history since the page was opened, drawn from zero.
export class Plot {
  #values = [];
  #unit;

  constructor(title, unit) {
    this.root = fromTemplate("plot");
    this.#unit = unit;
    setText(this.root.querySelector("span"), title);
  }

  add(value) {
    this.#values = [...this.#values, value ?? 0].slice(-POINTS);
    const top = 1.15 * Math.max(...this.#values) || 1;
    const step = WIDTH / Math.max(1, this.#values.length - 1);
    const line = this.#values.map((each, at) => `${at * step},${HEIGHT * (1 - each / top)}`).join(" ");
    const right = (this.#values.length - 1) * step;
    this.root.querySelector("polyline").setAttribute("points", line);
    this.root.querySelector("polygon").setAttribute("points", `0,${HEIGHT} ${line} ${right},${HEIGHT}`);
    setText(this.root.querySelector("b"), value == null ? "–" : `${value.toFixed(value < 100 ? 1 : 0)} ${this.#unit}`);
  }
}
