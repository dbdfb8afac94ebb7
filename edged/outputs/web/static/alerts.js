// The Alerts card: each alert of the config, with its latest message and what became of its deliveries.

import { byId, element, fill } from "./dom.js";
import { getJson } from "./requests.js";

const SEARCHED = 100;

export class AlertsCard {
  #latest = new Map(); // By the alert's name.
  #asked = null; // The counts for which the history was last asked.

  update({ health, events, has_history, utc_offset_s }) {
    const alerts = Object.entries(health.alerts ?? {});
    byId("alerts-card").hidden = !alerts.length;
    this.#note(events);
    // A busy scene pushes an alert out of the recent events within seconds.
    const counts = alerts.map(([, { fired }]) => fired).join();
    if (alerts.length && has_history && counts !== this.#asked) {
      this.#asked = counts;
      getJson(`events?type=alert&limit=${SEARCHED}`).then(
        (found) => this.#note(found),
        () => (this.#asked = null),
      );
    }
    fill(byId("alerts"), alerts.map(([name, figures]) => row(name, figures, this.#latest.get(name), utc_offset_s)));
  }

  #note(events) {
    for (const event of events.filter(({ type }) => type === "alert")) {
      if (event.time >= (this.#latest.get(event.alert)?.time ?? "")) this.#latest.set(event.alert, event);
    }
  }
}

function row(name, figures, latest, utcOffsetS) {
  const counts = Object.entries(figures).filter(([, count]) => count).map(([key, count]) => ` · ${count} ${key}`);
  const title = element("p", "", element("b", "", name), element("span", "quiet", counts.join("")));
  if (!latest) return element("li", "", title, element("p", "quiet", "Nothing lately."));
  const local = new Date(Date.parse(latest.time) + 1000 * utcOffsetS).toISOString().slice(0, 19).replace("T", " ");
  return element("li", "", title, element("p", "", element("time", "quiet", local), ` ${latest.message}`));
}
