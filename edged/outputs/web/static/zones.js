// A day's figures of the zones by the hour: for each zone and label, the entries and peaks, the stays and the speeds.

import { Chart } from "./chart.js";
import { byId, keepCards } from "./dom.js";
import { duration } from "./words.js";

const count = (value) => value.toLocaleString();
const speed = (kmh) => `${kmh}\u00a0km/h`;

// Each chart shows some columns of the rows, which share a unit.
const CHARTS = [
  { name: "entries", format: count, columns: { entries: "entered", peak: "at once" } },
  { name: "stays", format: duration, columns: { mean_stay_s: "mean stay" } },
  { name: "speeds", format: speed, columns: { median_kmh: "median", p85_kmh: "85th percentile" } },
];

const shown = new Map();

// `hours` and `days` are the rows of counts.csv?zones for one day, in local time. `now` is in ms.
export function showZones(hours, days, now) {
  const charts = new Map();
  for (const day of days) {
    const own = hours.filter((hour) => subject(hour) === subject(day));
    for (const { name, format, columns } of own.length ? CHARTS : []) {
      const values = (row) => Object.keys(columns).map((column) => row[column] ?? null);
      if (values(day).includes(null)) continue;
      const bars = own.map((hour) => ({ ...hour, values: values(hour) }));
      charts.set(`${subject(day)}: ${name}`, [bars, { names: Object.values(columns), ofDay: values(day), format }]);
    }
  }
  keepCards(shown, [...charts.keys()], byId("zone-charts"), (title) => new Chart(title));
  for (const [title, [bars, series]] of charts) shown.get(title).update(bars, series, now);
}

const subject = ({ camera, zone, label }) => [camera, zone, label].filter(Boolean).join(" · ");
