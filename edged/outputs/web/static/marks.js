// "This is wrong": the button on each visit, and the list of marks.

import { byId, element, fill, setText } from "./dom.js";
import { getJson, postJson } from "./requests.js";

let marks = [];
let changes = 0; // A list that was asked for before the latest change is stale.

const markOf = ({ camera, track }) => marks.find((mark) => mark.camera === camera && String(mark.track) === track);

// A button that marks the event's visit, or undoes its mark.
export function markButton({ id, camera, track }) {
  const [button, failure] = [element("button", ""), element("p", "")];
  Object.assign(button.dataset, { camera, track });
  failure.setAttribute("role", "alert");
  button.onclick = () => {
    const mark = markOf(button.dataset);
    change(mark?.id ?? id, mark ? "unmark" : "mark", failure);
  };
  label(button);
  return element("div", "mark", button, failure);
}

export async function loadMarks() {
  const changesBefore = changes;
  const answer = await getJson("page/marks").catch(() => null); // The page shows its cause as a problem.
  if (answer && changes === changesBefore) show(answer);
}

async function change(id, command, failure) {
  setText(failure, "");
  try {
    const answer = await postJson(`page/marks/${encodeURIComponent(id)}/${command}`);
    changes += 1;
    show(answer);
  } catch (error) {
    setText(failure, error.message);
  }
}

function show(answer) {
  marks = answer.marks;
  byId("marks-card").hidden = !marks.length;
  fill(byId("marks"), marks.map(markRow));
  document.querySelectorAll(".mark button").forEach(label);
}

function label(button) {
  setText(button, markOf(button.dataset) ? "Marked wrong · Undo" : "This is wrong");
}

function markRow({ id, camera, label: name, track, suppressed }) {
  const undo = element("button", "", "Undo");
  undo.onclick = () => change(id, "unmark", byId("marks-failure"));
  const count = suppressed == null ? "its camera is gone" : `detections suppressed since the start: ${suppressed}`;
  const words = element("span", "", element("b", "", `${name} #${track}`), element("span", "quiet", ` · ${camera} · ${count}`));
  const row = element("li", "", words, undo);
  row.dataset.id = id;
  return row;
}
