// The live view: a card for each camera and model, the latest events, and the device's figures.

import { AlertsCard } from "./alerts.js";
import { CameraCard } from "./camera.js";
import { byId, fill, keepCards, setText } from "./dom.js";
import { ModelCard, deviceFigures } from "./panels.js";
import { Pictures } from "./pictures.js";
import { getJson } from "./requests.js";
import { duration, eventRow } from "./words.js";

const MAX_EVENTS = 50;

export class LiveView {
  #cameras = new Map();
  #models = new Map();
  #alerts = new AlertsCard();
  #pictures = new Pictures(
    (notes, jpeg) => this.#cameras.get(notes.camera)?.show(notes, jpeg),
    (failure) => this.#cameras.forEach((card) => card.setFailure(failure)),
  );
  #connected = false;
  #earlier = []; // Events from the history, for the time before the daemon last started.

  constructor() {
    document.addEventListener("visibilitychange", () => this.#watch());
  }

  update(status) {
    const { health, cameras } = status;
    if (!this.#connected && status.has_history) this.#loadEarlier();
    this.#connected = true;
    const newCard = (name) => new CameraCard(name, () => this.#watch());
    keepCards(this.#cameras, Object.keys(cameras), byId("cameras"), newCard);
    for (const [name, card] of this.#cameras) {
      const problem = health.problems.find(({ part }) => part === `cameras.${name}`);
      card.update(cameras[name], health.cameras[name], status.config_path, problem?.message);
    }
    byId("live-view").classList.toggle("no-cameras", !this.#cameras.size);
    keepCards(this.#models, Object.keys(health.models), byId("models"), (name) => new ModelCard(name));
    for (const [name, card] of this.#models) card.update(health.models[name]);
    this.#alerts.update(status);
    this.#showEvents(status);
    fill(byId("system"), deviceFigures(health));
    this.#watch();
  }

  disconnect() {
    this.#connected = false;
    for (const card of [...this.#cameras.values(), ...this.#models.values()]) card.disconnect();
    this.#watch();
  }

  async #loadEarlier() {
    this.#earlier = await getJson(`events?limit=${MAX_EVENTS}`).catch(() => []);
  }

  #showEvents({ events, health, utc_offset_s, today }) {
    const all = [...new Map([...this.#earlier, ...events].map((event) => [event.id, event])).values()];
    all.reverse().sort((a, b) => b.time.localeCompare(a.time)); // A departure is told after its time.
    const rows = all.slice(0, MAX_EVENTS).map((event) => {
      const local = new Date(Date.parse(event.time) + 1000 * utc_offset_s).toISOString();
      const when = local.startsWith(today) ? local.slice(11, 19) : local.slice(0, 10);
      return eventRow(event, when, this.#cameras.size > 1);
    });
    fill(byId("events"), rows);
    byId("no-events").hidden = rows.length > 0;
    setText(byId("no-events"), `No events since edged started, ${duration(health.uptime_s)} ago.`);
  }

  #watch() {
    const inView = [...this.#cameras].filter(([, card]) => card.inView).map(([name]) => name);
    this.#pictures.watch(this.#connected && !document.hidden ? inView : []);
  }
}
