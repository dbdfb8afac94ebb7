// The history view: filters, the day's counts, and past events. The filters are kept in the page's address.

import { charts } from "./chart.js";
import { byId, fill, setOptions, setText } from "./dom.js";
import { thumbnail } from "./player.js";
import { getJson, query } from "./requests.js";
import { eventRow } from "./words.js";

const PAGE = 24;
const TIMEOUT_MS = 30_000;
const REFRESH_MS = { afterEvent: 3000, quiet: 60_000 };
const FILTERS = ["day", "camera", "label", "type"];

export class HistoryView {
  #fields = byId("filters").elements;
  #status = null;
  #visible = false;
  #filters = null; // Those of what is shown. A new object makes the answers that are under way stale.
  #rows = new Map(); // The list's items by event id, newest first.
  #labels = new Set();
  #loaded = { at: 0, newestId: null };

  constructor() {
    for (const name of FILTERS) this.#fields[name].onchange = ({ target }) => this.#choose({ [name]: target.value });
    this.#fields.earlier.onclick = () => this.#choose({ day: this.#dayPlus(-1) });
    this.#fields.later.onclick = () => this.#choose({ day: this.#dayPlus(1) });
    byId("filters").onsubmit = (event) => event.preventDefault();
    byId("older").onclick = () => this.#guarded((filters) => this.#loadEvents(filters, [...this.#rows.keys()].at(-1)));
  }

  setVisible(visible) {
    [this.#visible, this.#filters] = [visible, null];
    if (!visible) byId("player").close();
    else if (this.#status) this.update(this.#status);
  }

  update(status) {
    this.#status = status;
    if (!this.#visible) return;
    const newestId = status.events.at(-1)?.id;
    const wait = newestId === this.#loaded.newestId && byId("history-failure").hidden ? "quiet" : "afterEvent";
    if (!this.#filters) this.#readAddress();
    else if (performance.now() - this.#loaded.at < REFRESH_MS[wait]) return;
    this.#loaded = { at: performance.now(), newestId };
    // Once older events are in the list, it holds still.
    const loads = (filters) => [this.#loadCounts(filters), this.#rows.size <= PAGE && this.#loadEvents(filters)];
    this.#guarded((filters) => Promise.all(loads(filters)));
  }

  #readAddress() {
    const defaults = { day: this.#status.today, camera: "", label: "", type: "left,changed" };
    const given = new URLSearchParams(location.hash.split("?")[1]);
    this.#filters = Object.fromEntries(FILTERS.map((name) => [name, given.get(name) ?? defaults[name]]));
    this.#rows = new Map();
    for (const name of ["day", "type"]) {
      // Setting a date that is being typed would start the typing again.
      if (this.#fields[name].value !== this.#filters[name]) this.#fields[name].value = this.#filters[name];
    }
    this.#showFilters();
  }

  #choose(change) {
    location.replace(`#history?${new URLSearchParams({ ...this.#filters, ...change })}`);
  }

  #dayPlus(days) {
    return new Date(Date.parse(this.#filters.day || this.#status.today) + days * 86_400_000).toISOString().slice(0, 10);
  }

  #showFilters() {
    const { day, camera, label } = this.#filters;
    const options = (all, names) => [["", all], ...[...new Set(names)].filter(Boolean).sort().map((name) => [name, name])];
    setOptions(this.#fields.camera, options("All cameras", [...Object.keys(this.#status.cameras), camera]), camera);
    setOptions(this.#fields.label, options("All labels", [...this.#labels, label]), label);
    this.#fields.later.disabled = !day || day >= this.#status.today;
  }

  async #guarded(load) {
    const filters = this.#filters;
    const failure = await load(filters).then(() => null, (error) => error.message);
    if (filters !== this.#filters) return;
    byId("history-failure").hidden = !failure;
    setText(byId("history-failure"), `The history cannot be shown: ${failure}.`);
    if (failure && !this.#rows.size) for (const id of ["past", "charts"]) fill(byId(id), []);
    this.#showFilters();
  }

  async #loadCounts(filters) {
    const { day, camera, label } = filters;
    const address = `counts.csv?${query({ day, camera, label, local: true })}`;
    const rows = day ? await getJson(`${address}&json`, TIMEOUT_MS) : [];
    if (filters !== this.#filters) return;
    for (const row of rows) this.#labels.add(row.label);
    byId("counts-card").hidden = !rows.length;
    Object.assign(byId("counts-csv"), { href: address, download: `${this.#status.device}-counts-${day}.csv` });
    fill(byId("charts"), charts(rows, Date.parse(this.#status.health.time)));
  }

  async #loadEvents(filters, before) {
    const found = await getJson(`events?${query({ ...filters, before, limit: PAGE + 1, local: true })}`, TIMEOUT_MS);
    if (filters !== this.#filters) return;
    const page = found.reverse().slice(0, PAGE).map((event) => {
      const known = this.#rows.get(event.id);
      return [event.id, known?.dataset.missing === String(event.missing ?? "") ? known : this.#row(event)];
    });
    this.#rows = new Map(before ? [...this.#rows, ...page] : page);
    fill(byId("past"), [...this.#rows.values()]);
    byId("no-past").hidden = this.#rows.size > 0;
    byId("older").hidden = found.length <= PAGE;
  }

  #row(event) {
    this.#labels.add(event.label).add(event.kind);
    const when = event.time.slice(this.#filters.day ? 11 : 0, 19).replace("T", " ");
    const row = eventRow(event, when, Object.keys(this.#status.cameras).length > 1);
    row.dataset.missing = event.missing ?? "";
    if (event.picture || event.clip) row.prepend(thumbnail(event, `${when} ${row.lastChild.textContent}`));
    return row;
  }
}
