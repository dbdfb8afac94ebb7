// The side of the page: the models, and the device's figures.

import { element, setBadge, setText } from "./dom.js";
import { Plot } from "./plot.js";
import { duration } from "./words.js";

export class ModelCard {
  #badge = element("span", "badge");
  #details = element("p", "quiet");
  #plots = [new Plot("Rate", "/s"), new Plot("Time", "ms")];
  #before = null;

  constructor(name) {
    const title = element("div", "title", element("h3", "", name), this.#badge);
    const plots = element("div", "plots", ...this.#plots.map((plot) => plot.root));
    this.root = element("div", "loaded", title, this.#details, plots);
  }

  update({ state, delegate, inferences, errors, inference_ms }) {
    const now = { inferences, seconds: performance.now() / 1000 };
    const before = this.#before ?? now;
    this.#before = now;
    const details = [delegate, `${inferences.toLocaleString()} inferences`, errors && `${errors} failed`];
    setBadge(this.#badge, state);
    setText(this.#details, details.filter(Boolean).join(" · "));
    if (before !== now) this.#plots[0].add(Math.max(0, inferences - before.inferences) / (now.seconds - before.seconds));
    this.#plots[1].add(inference_ms?.p50);
  }

  disconnect() {
    setBadge(this.#badge, "unknown");
  }
}

export function deviceFigures({ system, mqtt, uptime_s }) {
  const known = (value, words) => (value == null ? null : words(value));
  const figures = [
    ["Running", duration(uptime_s)],
    ["CPU", known(system.cpu_percent, (percent) => `${Math.round(percent)} %`)],
    ["Memory", known(system.memory_mb, size)],
    ["Disk free", known(system.disk_free_mb, size)],
    ["Temperature", known(system.temperature_c, (degrees) => `${Math.round(degrees)} °C`)],
    ["Throttled", system.throttled ? "yes" : null],
    ["Clock", known(system.clock_synced, (synced) => (synced ? "synced" : "not synced"))],
    ["Outbox", mqtt.outbox.toLocaleString()],
    ["Dropped", mqtt.dropped ? mqtt.dropped.toLocaleString() : null],
  ];
  return figures
    .filter(([, value]) => value !== null)
    .map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value)));
}

const size = (mb) => (mb < 1024 ? `${Math.round(mb)} MB` : `${(mb / 1024).toFixed(1)} GB`);
