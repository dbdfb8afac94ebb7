// The history view: a day's counts and past events, for the filters in the page's address.

import { showCharts } from "./chart.js";
import { arrange, byId, setText } from "./dom.js";
import { Filters, addDays, isDate } from "./filters.js";
import { loadMarks } from "./marks.js";
import { closePlayer, forgetPictures } from "./player.js";
import { getJson, query } from "./requests.js";
import { Visits } from "./visits.js";
import { privacyOf } from "./words.js";
import { showZones } from "./zones.js";

const TIMEOUT_MS = 30_000;
const REFRESH_MS = { afterEvent: 3000, quiet: 60_000 };

export class HistoryView {
  #filters = new Filters();
  #status = null;
  #visible = false;
  #privacy = null;
  #shown = null; // The filters, and what is loaded for them. A new object makes answers that are under way stale.
  #hasChoices = false;

  constructor() {
    byId("older").onclick = () => this.#load(({ visits }) => visits.loadOlder());
  }

  setVisible(visible) {
    this.#visible = visible;
    closePlayer();
    if (!visible) this.#hasChoices = false;
    if (this.#status) this.update(this.#status);
  }

  update(status) {
    this.#status = status;
    const privacy = Object.entries(status.cameras).map(([name, camera]) => name + privacyOf(camera)).join();
    if (this.#privacy !== null && privacy !== this.#privacy) {
      forgetPictures();
      this.#clear();
    }
    this.#privacy = privacy;
    if (!this.#visible) return;
    const filters = this.#filters.read(status.today);
    const key = JSON.stringify([filters, status.keep_days]);
    if (key !== this.#shown?.key) this.#begin(filters, key);
    this.#refresh();
  }

  #clear() {
    this.#shown = null;
    showCharts([]);
    showZones([], []);
    arrange(byId("past"), []);
    for (const id of ["counts-card", "zones-card", "past-card", "history-failure"]) byId(id).hidden = true;
  }

  #begin(filters, key) {
    const { cameras, has_history } = this.#status;
    const obstacle = obstacleTo(filters.day, this.#status);
    this.#clear();
    const visits = new Visits(filters, cameras);
    this.#shown = { key, filters, visits, obstacle, work: Promise.resolve(), loads: 0, loadedAt: -Infinity };
    this.#filters.show(filters);
    this.#filters.offer(Object.keys(cameras).map((camera) => ({ camera })));
    byId("filters").hidden = !has_history;
    setText(byId("history-note"), obstacle ?? "Loading…");
  }

  #refresh() {
    const [shown, newestId] = [this.#shown, this.#status.events.at(-1)?.id];
    const wait = newestId === shown.newestId && byId("history-failure").hidden ? "quiet" : "afterEvent";
    if (shown.obstacle || shown.loads || performance.now() - shown.loadedAt < REFRESH_MS[wait]) return;
    Object.assign(shown, { loadedAt: performance.now(), newestId });
    this.#load(() => Promise.all([this.#loadCounts(shown), this.#loadZones(shown), shown.visits.loadNewest(), loadMarks()]));
  }

  // One load follows the other, so that each builds on the list that the last has left.
  async #load(work) {
    const shown = this.#shown;
    shown.loads += 1;
    shown.work = shown.work.then(() => work(shown)).then(() => null, (error) => error.message);
    const failure = await shown.work;
    shown.loads -= 1;
    if (shown !== this.#shown) return;
    setText(byId("history-note"), "");
    byId("history-failure").hidden = !failure;
    setText(byId("history-failure"), `The history cannot be shown: ${failure}.`);
    if (failure) return;
    this.#showVisits(shown);
    this.#loadChoices();
  }

  async #loadCounts(shown) {
    const { day, camera, label } = shown.filters;
    const address = `counts.csv?${query({ day, camera, label, local: true })}`;
    const rows = day ? await getJson(`${address}&json`, TIMEOUT_MS) : [];
    if (shown !== this.#shown) return;
    this.#filters.offer(rows);
    byId("counts-card").hidden = !rows.length;
    Object.assign(byId("counts-csv"), { href: `${address}&bom`, download: `${this.#status.device}-counts-${day}.csv` });
    showCharts(rows, Date.parse(this.#status.health.time));
  }

  // A day's median and peak do not follow from those of its hours, so the day is asked for too.
  async #loadZones(shown) {
    const { day, camera, label } = shown.filters;
    const address = `counts.csv?${query({ zones: true, day, camera, label, local: true })}`;
    const load = (by) => (day ? getJson(`${address}&json&by=${by}`, TIMEOUT_MS) : []);
    const [hours, days] = await Promise.all([load("hour"), load("day")]);
    if (shown !== this.#shown) return;
    this.#filters.offer(days);
    byId("zones-card").hidden = !days.length;
    Object.assign(byId("zones-csv"), { href: `${address}&bom`, download: `${this.#status.device}-zones-${day}.csv` });
    showZones(hours, days, Date.parse(this.#status.health.time));
  }

  // It reads the whole history, so it is asked for once, and after what is on the screen.
  async #loadChoices() {
    if (this.#hasChoices) return;
    this.#hasChoices = true;
    try {
      this.#filters.offer(await getJson("page/choices", TIMEOUT_MS));
    } catch {
      this.#hasChoices = false;
    }
  }

  #showVisits({ visits, filters }) {
    this.#filters.offer(visits.events);
    arrange(byId("past"), visits.rows());
    setText(byId("past-note"), noteOn(visits, filters.day, this.#status));
    byId("older").hidden = !visits.hasOlder || visits.isFull;
    byId("past-card").hidden = false;
  }
}

// Why there is nothing to load, or null.
function obstacleTo(day, { has_history, today }) {
  if (!has_history) return "This device keeps no history, since its config has history: false.";
  if (day && !isDate(day)) return `The address asks for the day “${day}”. Choose one above.`;
  return day > today ? "This day is still to come." : null;
}

function noteOn(visits, day, { today, keep_days }) {
  if (visits.isFull) return "The list is full. Choose a day, a camera or a label to see older events.";
  if (day && day <= addDays(today, -Math.floor(keep_days) || -1)) {
    const kept = `Events are kept for ${keep_days} ${keep_days === 1 ? "day" : "days"}`;
    return `${kept}, so ${visits.events.length ? "some of this day’s may be" : "this day’s are"} gone.`;
  }
  return visits.events.length ? "" : "The history holds nothing of this kind for this choice.";
}
