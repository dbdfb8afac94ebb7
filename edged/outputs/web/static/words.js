// Events and lengths of time, in words.

import { element } from "./dom.js";

export const ARROWS = { left: "←", right: "→", up: "↑", down: "↓" };

// A list item that says when, who and what. `when` is the time as it is to be shown.
export function eventRow(event, when, withCamera) {
  if (event.type === "alert") {
    const words = element("span", "", element("b", "", `Alert ${event.alert}`), ` ${event.message}`);
    return element("li", "", element("time", "quiet", when), words);
  }
  const track = event.track == null ? "" : ` #${event.track}`;
  const who = element("b", "", event.kind ?? event.label ?? "nothing", track);
  const notes = [event.kind && event.label, event.reason === "interrupted" && "interrupted", withCamera && event.camera];
  const aside = element("span", "quiet", notes.map((note) => (note ? ` · ${note}` : "")).join(""));
  return element("li", "", element("time", "quiet", when), element("span", "", who, ` ${happening(event)}`, aside));
}

function happening({ type, zone, line, direction, way, previous, duration_s, speed_kmh, already_there, ...more }) {
  const { command_id, score, error } = more;
  if (type === "changed") return [previous ? `in place of ${previous}` : "is seen", zone].filter(Boolean).join(" in ");
  if (type === "inferred") return `for ${command_id ?? "a command"}${error ? `: ${error}` : `, score ${score.toFixed(2)}`}`;
  if (type === "classified") return "was recognized";
  if (already_there && type === "appeared") return "was already there";
  if (type === "lingered") return `lingered in ${zone} for ${duration(duration_s)}`;
  const after = duration_s != null && `after ${duration(duration_s)}`;
  const speed = speed_kmh != null && `at ${speed_kmh}\u00a0km/h`;
  return [type, zone, line, ARROWS[direction], way, after, speed].filter(Boolean).join(" ");
}

export function duration(seconds) {
  const [unit, length] = [["days", 86400], ["h", 3600], ["min", 60]].find(([, each]) => seconds >= 2 * each) ?? [];
  return unit ? `${Math.floor(seconds / length)}\u00a0${unit}` : `${Number(seconds.toFixed(1))}\u00a0s`;
}

// The crossings in a line's entry of `state`, as in "3 in · 2 out · 1 inside".
export function crossings(entry = {}) {
  const keys = "inside" in entry ? ["in", "out", "inside"] : Object.keys(ARROWS).filter((key) => key in entry);
  return keys.map((key) => `${entry[key]} ${key}`).join(" · ");
}

// Text that changes whenever a camera's earlier pictures may no longer be shown.
export const privacyOf = (camera) => JSON.stringify([camera.private, camera.mask]);

export const total = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);
