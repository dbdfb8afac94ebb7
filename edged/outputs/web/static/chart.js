// A day's counts as bars by the hour: one chart for each line, or for a camera that has none.

import { byId, element, fill, keepCards, setText } from "./dom.js";
import { ARROWS, total } from "./words.js";

const HOURS = 24;
const NOTICED_S = 60; // Less time than this unwatched is not shown.
const STEPS = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

const shown = new Map();

// `rows` are those of counts.csv in local time. `now` is in ms.
export function showCharts(rows, now) {
  const lines = new Map();
  for (const { camera, line, start, direction, way, count, watched_s } of rows) {
    const title = line ? `${camera} · ${line}` : camera;
    if (!lines.has(title)) lines.set(title, { hours: new Map() });
    if (way === "in") lines.get(title).wayIn = direction;
    const { hours } = lines.get(title);
    if (!hours.has(start)) hours.set(start, { start, watched_s, counts: {} });
    const { counts } = hours.get(start);
    counts[direction] = (counts[direction] ?? 0) + count;
  }
  keepCards(shown, [...lines.keys()], byId("charts"), (title) => new Chart(title));
  for (const [title, { hours, wayIn }] of lines) {
    const all = [...hours.values()];
    const series = Object.keys(all[0].counts).sort((a, b) => (b === wayIn) - (a === wayIn));
    const bars = all.map((hour) => ({ ...hour, values: series.map((each) => hour.counts[each]) }));
    const names = series.map((direction) => nameOf(direction, wayIn));
    const ofDay = series.map((each) => total(all.map(({ counts }) => counts[each])));
    shown.get(title).update(bars, { names, ofDay, format: (count) => count.toLocaleString() }, now);
  }
}

// Its columns outlast an update, so that the chosen hour and the keyboard's focus stay.
export class Chart {
  #title;
  #caption = element("figcaption");
  #plot = element("ol", "hours");
  #readout = element("p", "readout");
  #chosen = null; // Until the user chooses an hour, it is the busiest.

  constructor(title) {
    this.#title = title;
    this.root = element("figure", "chart", this.#caption, this.#plot, this.#readout);
  }

  // Each hour has one of `values` for each of the `names`, or null where it has none.
  update(hours, { names, ofDay, format }, now) {
    const top = Math.max(1, ...hours.flatMap(({ values }) => values));
    hours.forEach(({ start, values, watched_s }, at) => {
      const length_s = Math.min(3600, (now - Date.parse(start)) / 1000);
      const missed = length_s - watched_s >= NOTICED_S ? 1 - watched_s / length_s : 0;
      const watched = watched_s ? `watched for ${Math.ceil(watched_s / 60)} min` : "not watched";
      const words = values.map((value, nth) => `${value === null ? "no" : format(value)} ${names[nth]}`);
      if (missed) words.push(watched);
      const bars = values.map((value, nth) => sized(`bar series-${nth % 2}`, value / top));
      this.#setColumn(at, start.slice(11, 13), words.join(", "), [...(missed ? [sized("gap", missed)] : []), ...bars]);
    });
    let at = hours.length;
    for (let hour = Number(hours.at(-1).start.slice(11, 13)) + 1; hour < HOURS; hour++) {
      this.#setColumn(at++, String(hour).padStart(2, "0"), "still to come", [sized("to-come", 1)]);
    }
    while (this.#plot.children[at]) this.#plot.lastChild.remove();
    this.#plot.dataset.top = format(top);
    this.#showKeys(ofDay.map(format), names);
    const totals = hours.map(({ values }) => total(values));
    this.#show(this.#chosen ?? totals.lastIndexOf(Math.max(...totals)));
  }

  #showKeys(sums, names) {
    const keys = sums.map((sum, nth) => {
      return element("span", `key series-${nth % 2}`, element("b", "", sum), ` ${names[nth]}`);
    });
    for (const [name, words] of [["gap", "not watched"], ["to-come", "still to come"]]) {
      if (this.#plot.querySelector(`.${name}`)) keys.push(element("span", `key ${name} quiet`, words));
    }
    fill(this.#caption, [element("h3", "", this.#title), ...keys]);
  }

  #setColumn(at, hour, words, boxes) {
    const column = this.#plot.children[at] ?? this.#addColumn(at);
    column.setAttribute("aria-label", `${hour}:00: ${words}`);
    fill(column, [...boxes, element("time", "", hour)]);
  }

  #addColumn(at) {
    const column = this.#plot.appendChild(element("li"));
    for (const name of ["pointermove", "focus"]) column.addEventListener(name, () => this.#show((this.#chosen = at)));
    column.addEventListener("keydown", (event) => {
      if (!(event.key in STEPS) || event.altKey) return;
      event.preventDefault();
      const columns = this.#plot.children;
      columns[Math.max(0, Math.min(columns.length - 1, at + STEPS[event.key]))].focus();
    });
    return column;
  }

  // Tab reaches this hour, and the arrow keys the others.
  #show(hour) {
    [...this.#plot.children].forEach((column, at) => (column.tabIndex = at === hour ? 0 : -1));
    setText(this.#readout, this.#plot.children[hour]?.getAttribute("aria-label"));
  }
}

function nameOf(direction, wayIn) {
  if (!direction) return "seen";
  return `${wayIn ? (direction === wayIn ? "in" : "out") : direction} ${ARROWS[direction]}`;
}

function sized(className, share) {
  const box = element("div", className);
  box.style.height = share ? `max(2px, ${(100 * share).toFixed(1)}%)` : "0";
  return box;
}
