// A day's counts as bars by the hour: one chart for each line, or for a camera that has none.

import { element, setText } from "./dom.js";
import { ARROWS, total } from "./words.js";

const HOURS = 24;
const NOTICED_S = 60; // Less time than this unwatched is not shown.

// `rows` are those of counts.csv in local time. `now` is in ms.
export function charts(rows, now) {
  const lines = new Map();
  for (const { camera, line, start, direction, way, count, watched_s } of rows) {
    const key = `${camera}/${line}`;
    if (!lines.has(key)) lines.set(key, { camera, line, hours: new Map() });
    if (way === "in") lines.get(key).wayIn = direction;
    const { hours } = lines.get(key);
    if (!hours.has(start)) hours.set(start, { start, watched_s, counts: {} });
    const { counts } = hours.get(start);
    counts[direction] = (counts[direction] ?? 0) + count;
  }
  return [...lines.values()].map(({ camera, line, hours, wayIn }) => {
    return chart(line ? `${camera} · ${line}` : camera, [...hours.values()], wayIn, now);
  });
}

function chart(title, hours, wayIn, now) {
  const series = Object.keys(hours[0].counts).sort((a, b) => (b === wayIn) - (a === wayIn));
  const name = (direction) => {
    if (!direction) return "seen";
    return `${wayIn ? (direction === wayIn ? "in" : "out") : direction} ${ARROWS[direction]}`;
  };
  const top = Math.max(1, ...hours.flatMap(({ counts }) => Object.values(counts)));
  const readout = element("p", "quiet readout");
  const columns = hours.map(({ start, counts, watched_s }) => {
    const length_s = Math.min(3600, (now - Date.parse(start)) / 1000);
    const missed = length_s - watched_s >= NOTICED_S ? 1 - watched_s / length_s : 0;
    const watched = watched_s ? `watched for ${Math.ceil(watched_s / 60)} min` : "not watched";
    const words = [...series.map((each) => `${counts[each]} ${name(each)}`), ...(missed ? [watched] : [])];
    const bars = series.map((each, at) => sized(`bar series-${at % 2}`, counts[each] / top));
    const column = element("li", "", ...(missed ? [sized("gap", missed)] : []), ...bars, hourTick(start.slice(11, 13)));
    const text = `${start.slice(11, 16)}: ${words.join(", ")}`;
    column.tabIndex = -1;
    column.setAttribute("aria-label", text);
    column.onpointerenter = column.onfocus = () => setText(readout, text);
    return column;
  });
  for (let hour = Number(hours.at(-1).start.slice(11, 13)) + 1; hour < HOURS; hour++) {
    columns.push(element("li", "", hourTick(String(hour).padStart(2, "0"))));
  }
  const plot = element("ol", "hours", ...columns);
  plot.dataset.top = top;
  const keys = series.map((each, at) => {
    const sum = element("b", "", total(hours.map(({ counts }) => counts[each])).toLocaleString());
    return element("span", `key series-${at % 2}`, sum, ` ${name(each)}`);
  });
  if (plot.querySelector(".gap")) keys.push(element("span", "key gap quiet", "not watched"));
  return element("figure", "chart", element("figcaption", "", element("h3", "", title), ...keys), plot, readout);
}

const hourTick = (hour) => element("time", "", hour);

function sized(className, share) {
  const box = element("div", className);
  box.style.height = share ? `max(2px, ${(100 * share).toFixed(1)}%)` : "0";
  return box;
}
