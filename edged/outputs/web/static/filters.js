// The history's filters. They are kept in the page's address, so that links, reloads and Back keep them.

import { byId, setOptions } from "./dom.js";

const DEFAULTS = { day: "today", camera: "", label: "", type: "left,changed,inferred" };
const DAY_MS = 86_400_000;

export class Filters {
  #fields = byId("filters").elements;
  #cameras = new Set();
  #labels = new Set();
  #today = null;

  constructor() {
    for (const name of Object.keys(DEFAULTS)) {
      const field = this.#fields[name];
      // A year that is half typed is before the field's `min`.
      field.addEventListener("change", () => field.validity.valid && this.#choose(name, field.value));
    }
    for (const [name, days] of [["earlier", -1], ["later", 1]]) {
      const step = () => this.#choose("day", addDays(this.#fields.day.value || this.#today, days));
      this.#fields[name].addEventListener("click", step);
    }
    byId("filters").addEventListener("submit", (event) => event.preventDefault());
  }

  // What the address asks for, with `today` and `yesterday` as dates.
  read(today) {
    this.#today = today;
    const given = { ...DEFAULTS, ...Object.fromEntries(parameters()) };
    const { camera, label, type } = given;
    const day = new Map([["today", today], ["yesterday", addDays(today, -1)]]).get(given.day.toLowerCase());
    return { day: day ?? given.day, camera, label, type };
  }

  show({ day, camera, label, type }) {
    // Setting a date that is being typed would start the typing again.
    if (this.#fields.day.value !== day) this.#fields.day.value = day;
    this.#fields.type.value = type;
    this.#fields.later.disabled = !day || day >= this.#today;
    this.#showLists(camera, label);
  }

  // Adds the cameras and labels of these events or counts to the lists.
  offer(rows) {
    for (const { camera, label, kind } of rows) {
      this.#cameras.add(camera);
      this.#labels.add(label).add(kind);
    }
    this.#showLists(this.#fields.camera.value, this.#fields.label.value);
  }

  #showLists(camera, label) {
    setOptions(this.#fields.camera, options("All cameras", [...this.#cameras, camera]), camera);
    setOptions(this.#fields.label, options("All labels", [...this.#labels, label]), label);
  }

  // Today is kept as a word, so that the page goes on to the next day at midnight.
  #choose(name, value) {
    const chosen = parameters();
    chosen.set(name, name === "day" && value === this.#today ? "today" : value);
    location.hash = `history?${chosen}`;
  }
}

export const addDays = (day, days) => new Date(Date.parse(day) + days * DAY_MS).toISOString().slice(0, 10);

export const isDate = (day) => /^\d{4}-\d\d-\d\d$/.test(day);

const parameters = () => new URLSearchParams(location.hash.split("?")[1]);

function options(all, names) {
  const sorted = [...new Set(names)].filter(Boolean).sort((a, b) => a.localeCompare(b));
  return [["", all], ...sorted.map((name) => [name, name])];
}
