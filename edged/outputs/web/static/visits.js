// The past events that fit one choice of filters, newest first. New ones join at the top, and older ones on request.

import { element } from "./dom.js";
import { markButton } from "./marks.js";
import { thumbnail } from "./player.js";
import { getJson, query } from "./requests.js";
import { eventRow } from "./words.js";

const PAGE = 24;
const MAX_EVENTS = 2400;
const TIMEOUT_MS = 30_000;

export class Visits {
  events = [];
  hasOlder = false;
  #filters;
  #cameras;
  #isExtended = false;
  #rows = new Map(); // By the event as JSON, since one changes when its files go.

  // `cameras` are those of the status.
  constructor(filters, cameras) {
    [this.#filters, this.#cameras] = [filters, cameras];
  }

  get isFull() {
    return this.events.length >= MAX_EVENTS;
  }

  // Once older events were asked for, they stay, so it reads back until it meets them.
  async loadNewest() {
    const found = [];
    let hasOlder;
    const meeting = () => this.events.findIndex(({ id }) => id === found.at(-1).id);
    do {
      const page = await this.#page(found.at(-1));
      found.push(...page.events);
      hasOlder = page.hasOlder;
    } while (this.#isExtended && hasOlder && meeting() < 0 && found.length < MAX_EVENTS);
    if (this.#isExtended && hasOlder && meeting() >= 0) {
      this.#keep([...found, ...this.events.slice(meeting() + 1)], this.hasOlder);
    } else {
      this.#keep(found, hasOlder);
    }
  }

  async loadOlder() {
    const { events, hasOlder } = await this.#page(this.events.at(-1));
    this.#isExtended = true;
    this.#keep([...this.events, ...events], hasOlder);
  }

  // The list's items. That of an event which has not changed is the same element as before.
  rows() {
    const entries = this.events.map((event) => {
      const key = JSON.stringify(event);
      return [key, this.#rows.get(key) ?? this.#row(event)];
    });
    this.#rows = new Map(entries);
    return [...this.#rows.values()];
  }

  #keep(events, hasOlder) {
    this.events = events.slice(0, MAX_EVENTS);
    this.hasOlder = hasOlder || events.length > MAX_EVENTS;
  }

  async #page(before) {
    const parameters = query({ ...this.#filters, before: before?.id, limit: PAGE + 1, local: true });
    const found = await getJson(`events?${parameters}`, TIMEOUT_MS);
    return { events: found.reverse().slice(0, PAGE), hasOlder: found.length > PAGE };
  }

  #row(event) {
    const when = event.time.slice(this.#filters.day ? 11 : 0, 19).replace("T", " ");
    const isOnlyCamera = Object.keys(this.#cameras).join() === event.camera;
    const row = eventRow(event, when, !isOnlyCamera);
    if (event.picture || event.clip) {
      const isPrivate = this.#cameras[event.camera]?.private;
      const caption = `${when} ${row.lastChild.textContent}`;
      row.prepend(isPrivate ? element("span", "thumbnail", "The camera is private") : thumbnail(event, caption));
    }
    if (event.track != null) row.append(markButton(event));
    return row;
  }
}
