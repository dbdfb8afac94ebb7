// A camera's shapes, and the edits to them.
//
// A shape is {id, kind, name, points, settings}. `kind` is its key in the camera's config: zones, lines, ignore,
// mask or region. `settings` are its other keys. Edits are a Map from an id to the edited shape, or to null for a
// deleted one. They lie over whatever the config holds now, so the config may change while someone draws.

export const MIN_POINTS = { zones: 3, lines: 2, ignore: 3, mask: 3, region: 4 };
export const MAX_POINTS = { zones: 100, lines: 2, ignore: 100, mask: 100, region: 4 };
export const MAX_SHAPES = 32;
const MIN_REGION_SIDE = 0.002;
const [MIN_METRES, MAX_METRES] = [0.01, 1000];
export const NOUNS = { zones: "zone", lines: "line", ignore: "ignored area", mask: "masked area", region: "region" };

export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
export const isNamed = (kind) => kind === "zones" || kind === "lines";
export const nameOf = ({ kind, name }) => `${NOUNS[kind]} ${name}`.trim();
export const edges = (points) => points.map((point, at) => [point, points[(at + 1) % points.length]]);
export const corners = ([x0, y0], [x1, y1]) => [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];

export function bounds(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

// The two ways to cross a line, as the daemon names them.
export function directions([[x0, y0], [x1, y1]]) {
  return Math.abs(y1 - y0) >= Math.abs(x1 - x0) ? ["left", "right"] : ["up", "down"];
}

export function configuredShapes({ zones = {}, lines = {}, ignore = [], mask = [], region }) {
  const named = (kind, all) =>
    Object.entries(all).map(([name, { points, ...settings }]) => ({ id: `${kind}/${name}`, kind, name, points, settings }));
  const unnamed = (kind, id, points) => ({ id, kind, name: "", points, settings: {} });
  return [
    ...(region ? [unnamed("region", "region", corners(region.slice(0, 2), region.slice(2)))] : []),
    ...ignore.map((points) => unnamed("ignore", `ignore/${points}`, points)),
    ...mask.map((points) => unnamed("mask", `mask/${points}`, points)),
    ...named("zones", zones),
    ...named("lines", lines),
  ];
}

// The shapes as they would be with the edits. An edited shape's `settings` hold only the keys that were edited.
export function applyEdits(configured, edits) {
  const all = new Map(configured.map((shape) => [shape.id, shape]));
  for (const [id, edit] of edits) {
    if (edit) all.set(id, { ...edit, settings: { ...all.get(id)?.settings, ...edit.settings } });
    else all.delete(id);
  }
  return [...all.values()];
}

// The edits that the config does not hold yet.
export function unappliedEdits(configured, edits) {
  const holds = (edit) => (shape) =>
    shape.kind === edit.kind &&
    shape.name === edit.name &&
    (edit.kind === "region" ? same(bounds(shape.points), bounds(edit.points)) : same(shape.points, edit.points)) &&
    Object.entries(edit.settings).every(([key, value]) => same(shape.settings[key], value));
  const inPlace = [...edits.values()].flatMap((edit) => (edit ? configured.filter(holds(edit)) : []));
  const isApplied = ([id, edit]) =>
    edit ? configured.some(holds(edit)) : configured.every((shape) => shape.id !== id || inPlace.includes(shape));
  return new Map([...edits].filter((entry) => !isApplied(entry)));
}

export function freeName(kind, shapes) {
  for (let number = 1; ; number++) {
    const name = `${NOUNS[kind]}_${number}`;
    if (!shapes.some((shape) => shape.kind === kind && shape.name === name)) return name;
  }
}

export const isComplete = ({ kind, points }) => points.length >= MIN_POINTS[kind];

// Why the daemon would refuse these shapes, or undefined.
export function firstMistake(shapes) {
  const region = shapes.find(({ kind }) => kind === "region");
  for (const shape of shapes) {
    const { kind, name, points, settings } = shape;
    const it = `The ${nameOf(shape)}`;
    if (isNamed(kind) && !/^[A-Za-z0-9_-]{1,64}$/.test(name)) {
      return `“${name}” cannot be a name. Names go into MQTT topics, so use 1 to 64 of A–Z, a–z, 0–9, _ and -.`;
    }
    if (name && shapes.some((other) => other !== shape && other.kind === kind && other.name === name)) {
      return `Two ${kind} are named ${name}. Rename one.`;
    }
    if (!hasExtent(shape)) return `${it} has no size. Move one of its points.`;
    if (settings.in && !directions(points).includes(settings.in)) return `${it} has turned. Choose its way in again.`;
    if (settings.size_m && !(points.length === 4 && isConvex(points))) {
      return `${it} has a size, so it must be the four corners of a rectangle. Mend it, or clear its size.`;
    }
    if (settings.size_m?.some((metres) => !(metres >= MIN_METRES && metres <= MAX_METRES))) {
      return `${it} needs both of its sides, from ${MIN_METRES} to ${MAX_METRES} m, or neither.`;
    }
    if (region && isNamed(kind) && !settings.classify && !overlap(bounds(points), bounds(region.points))) {
      return `${it} lies outside the region, so it would count nothing. Move it, or widen the region.`;
    }
  }
}

const overlap = (one, other) => [0, 1].every((axis) => one[axis] <= other[axis + 2] && other[axis] <= one[axis + 2]);

function isConvex(points) {
  const sides = edges(points).map(([[x0, y0], [x1, y1]]) => [x1 - x0, y1 - y0]);
  const turns = edges(sides).map(([[x0, y0], [x1, y1]]) => x0 * y1 - y0 * x1);
  return turns.every((turn) => turn > 1e-9) || turns.every((turn) => turn < -1e-9);
}

function hasExtent({ kind, points }) {
  const [left, top, right, bottom] = bounds(points);
  if (kind === "region") return Math.min(right - left, bottom - top) >= MIN_REGION_SIDE;
  const [x0, y0] = points[0];
  const [x1, y1] = points.find(([x, y]) => x !== x0 || y !== y0) ?? [];
  if (x1 === undefined) return false;
  return kind === "lines" || points.some(([x, y]) => Math.abs((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)) > 1e-9);
}
