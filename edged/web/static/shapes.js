// Drawn shapes, {kind, name, points}, and their YAML. `kind` is a camera's key: zones, lines or ignore.

export const MAX_POINTS = { zones: 100, lines: 2, ignore: 100 };
const MAX_SHAPES = 32;

export function isComplete({ kind, points }) {
  const [x0, y0] = points[0] ?? [];
  const [x1, y1] = points.find(([x, y]) => x !== x0 || y !== y0) ?? [];
  if (x1 === undefined) return false;
  return kind === "lines" || points.some(([x, y]) => Math.abs((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)) > 1e-9);
}

// The camera's shapes of one kind as [name, shape]. A drawn one takes the place of its namesake.
function merged(kind, config, drawn) {
  const own = drawn.filter((shape) => shape.kind === kind);
  if (kind === "ignore") return [...config.ignore.map((points) => ({ points })), ...own].map((shape) => ["", shape]);
  const all = new Map(Object.entries(config[kind]));
  for (const { name, points } of own) all.set(name, { ...all.get(name), points });
  return [...all];
}

export const hasRoom = (kind, config, drawn) => merged(kind, config, drawn).length < MAX_SHAPES;

export function freeName(kind, config, drawn) {
  const taken = merged(kind, config, drawn).map(([name]) => name);
  for (let number = 1; ; number++) {
    const name = `${kind === "zones" ? "zone" : "line"}_${number}`;
    if (!taken.includes(name)) return name;
  }
}

// Each key comes whole, with what the camera already has, since a key may appear only once in the file.
export function toYaml(camera, config, drawn) {
  const complete = drawn.filter(isComplete);
  const kinds = Object.keys(MAX_POINTS).filter((kind) => complete.some((shape) => shape.kind === kind));
  if (!kinds.length) return "";
  const lines = kinds.flatMap((kind) => [`${kind}:`, ...merged(kind, config, complete).flatMap(entry)]);
  return [`# In cameras.${camera}, replacing any ${kinds.join(", ")}`, ...lines].map((line) => `    ${line}\n`).join("");
}

function entry([name, { points, objects }]) {
  const list = `[${points.map(([x, y]) => `[${x}, ${y}]`).join(", ")}]`;
  if (!name) return [`  - ${list}`];
  const labels = objects ? [`    objects: [${objects.map(scalar).join(", ")}]`] : [];
  return [`  ${scalar(name)}:`, `    points: ${list}`, ...labels];
}

function scalar(text) {
  const plain = /^[A-Za-z][\w-]*$/.test(text) && !/^(y|n|yes|no|on|off|true|false|null)$/i.test(text);
  return plain ? text : JSON.stringify(text);
}
