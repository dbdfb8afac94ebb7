// Asks for the device's status each second, and gives it to the views. A hidden tab asks for nothing.

import { byId, element, fill, setBadge, setText } from "./dom.js";
import { HistoryView } from "./history.js";
import { LiveView } from "./live.js";
import { getJson } from "./requests.js";
import { TeachView } from "./teach.js";

const INTERVAL_MS = 1000;

const live = new LiveView();
const past = new HistoryView();
const teach = new TeachView();
let answeredAt = null;

function showView() {
  if (location.hash.startsWith("#token=")) history.replaceState(null, "", location.pathname); // Signed in already.
  const view = ["history", "teach"].find((name) => location.hash.startsWith(`#${name}`)) ?? "live";
  for (const name of ["live", "history", "teach"]) {
    byId(`${name}-view`).hidden = name !== view;
    document.querySelector(`nav [href^="#${name}"]`).setAttribute("aria-current", name === view);
  }
  if (view === "history") document.querySelector('nav [href^="#history"]').href = location.hash; // With its filters.
  past.setVisible(view === "history");
  teach.update();
}

function showStatus(status) {
  const { device, health } = status;
  answeredAt = new Date();
  document.title = `${device} · edged`;
  setText(byId("device"), device);
  setText(byId("version"), `edged ${health.version}`);
  const problems = health.problems.map(({ part, message }) => element("li", "", element("b", "", part), message));
  // A problem that comes or goes must not move the picture under the finger of someone who draws.
  const list = byId("problems");
  list.style.height = document.querySelector("#live-view:not([hidden]) .editing") ? `${list.offsetHeight}px` : "";
  fill(list, problems);
  live.update(status);
  past.update(status);
  teach.update(status);
}

function showLoss() {
  const since = answeredAt ? ` since ${answeredAt.toLocaleTimeString([], { hourCycle: "h23" })}` : "";
  setText(byId("lost"), `No answer from the device${since}. Trying again…`);
  live.disconnect();
}

const nextEvent = (name) => new Promise((resolve) => document.addEventListener(name, resolve, { once: true }));

async function follow() {
  for (;;) {
    while (document.hidden) await nextEvent("visibilitychange");
    const status = await getJson("page/status").catch(() => null);
    document.body.classList.toggle("unreachable", !status);
    byId("lost").hidden = Boolean(status);
    setBadge(byId("health"), status?.health.state ?? "unreachable");
    if (status) showStatus(status);
    else showLoss();
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
  }
}

addEventListener("hashchange", showView);
showView();
follow();
