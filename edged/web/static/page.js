// Asks for the device's status each second, and for the pictures in view. A hidden tab asks for nothing.

import { CameraCard } from "./camera.js";
import { element, fill, keepCards, setBadge, setText } from "./dom.js";
import { ModelCard, deviceFigures, eventRow } from "./panels.js";
import { Pictures } from "./pictures.js";

const INTERVAL_MS = 1000;
const PATIENCE_MS = 8000;

const byId = (id) => document.getElementById(id);
const cameras = new Map();
const models = new Map();
const pictures = new Pictures((name, jpeg) => cameras.get(name)?.show(jpeg));
let reachable = false;

function watch() {
  const inView = [...cameras].filter(([, card]) => card.inView).map(([name]) => name);
  pictures.watch(reachable && !document.hidden ? inView : []);
}

function show({ device, health, cameras: configs, events }) {
  document.title = `${device} · edged`;
  setText(byId("device"), device);
  setText(byId("version"), `edged ${health.version}`);
  const problems = health.problems.map(({ part, message }) => element("li", "", element("b", "", part), message));
  fill(byId("problems"), problems);

  keepCards(cameras, Object.keys(configs), byId("cameras"), (name) => new CameraCard(name, watch));
  for (const [name, card] of cameras) card.update(configs[name], health.cameras[name]);
  document.querySelector("main").classList.toggle("no-cameras", !cameras.size);
  keepCards(models, Object.keys(health.models), byId("models"), (name) => new ModelCard(name));
  for (const [name, card] of models) card.update(health.models[name]);

  events.reverse().sort((a, b) => b.time.localeCompare(a.time)); // A departure is told after its time.
  fill(byId("events"), events.map((event) => eventRow(event, cameras.size > 1)));
  fill(byId("system"), deviceFigures(health));
}

async function askStatus() {
  try {
    const answer = await fetch("page/status", { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (answer.status === 401) location.reload(); // The token has changed, so sign in again.
    return answer.ok ? await answer.json() : null;
  } catch {
    return null;
  }
}

const nextEvent = (name) => new Promise((resolve) => document.addEventListener(name, resolve, { once: true }));

async function follow() {
  for (;;) {
    while (document.hidden) await nextEvent("visibilitychange");
    const status = await askStatus();
    reachable = status !== null;
    document.body.classList.toggle("unreachable", !reachable);
    setBadge(byId("verdict"), status?.health.state ?? "unreachable");
    if (status) show(status);
    watch();
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
  }
}

document.addEventListener("visibilitychange", watch);
follow();
