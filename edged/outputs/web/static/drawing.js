// The state of one camera's editor, and all that can be done to it. It knows nothing of the screen.

import * as geometry from "./shapes.js";

const { MAX_POINTS, MAX_SHAPES, MIN_POINTS, bounds, corners, isComplete, isNamed, same } = geometry;
const MAX_UNDOS = 200;
const EMPTY = { edits: new Map(), selected: null, corner: null, unfinished: false };

const tidy = (share) => Number(Math.min(1, Math.max(0, share)).toFixed(3));
let shapesBegun = 0;

export class Drawing {
  configured = [];
  // Never changed, only replaced: `selected` is a shape's id, `corner` an index into its points, and `unfinished`
  // is true while that shape is still getting its points.
  state = EMPTY;
  #overtaken = new Map(); // By their ids, the shapes that changed in the config while they were being edited here.
  #undos = [];
  #redos = [];
  #step = null; // Changes in a row that name the same step are undone as one.
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  get shapes() {
    return geometry.applyEdits(this.configured, this.state.edits);
  }

  get selected() {
    return this.shapes.find((shape) => shape.id === this.state.selected);
  }

  get unfinished() {
    return this.state.unfinished ? this.selected : undefined;
  }

  get canUndo() {
    return this.#undos.length > 0;
  }

  get canRedo() {
    return this.#redos.length > 0;
  }

  get canDeleteCorner() {
    const shape = this.selected;
    return Boolean(shape) && this.state.corner !== null && shape.points.length > MIN_POINTS[shape.kind];
  }

  // Takes the config as it runs now. Edits that it has come to hold are done with, and cannot be undone here.
  configure(camera) {
    const configured = geometry.configuredShapes(camera);
    if (same(configured, this.configured)) return;
    const edits = geometry.unappliedEdits(configured, this.state.edits);
    const changed = this.configured.filter((shape) => !configured.some((now) => same(now, shape)));
    for (const shape of changed) if (edits.has(shape.id)) this.#overtaken.set(shape.id, shape);
    // An earlier state could bring back an edit of a shape that has changed since.
    if (edits.size < this.state.edits.size || changed.length) [this.#undos, this.#redos] = [[], []];
    [this.configured, this.state] = [configured, { ...this.state, edits, corner: null }];
  }

  // The edited shapes that someone else has changed in the config since this was last asked.
  takeOvertaken() {
    const shapes = [...this.#overtaken.values()].filter(({ id }) => this.state.edits.has(id));
    this.#overtaken.clear();
    return shapes;
  }

  hasRoomFor(kind) {
    return this.shapes.filter((shape) => shape.kind === kind).length < MAX_SHAPES;
  }

  begin(kind) {
    this.finish();
    const id = kind === "region" ? kind : `new/${++shapesBegun}`;
    const name = isNamed(kind) ? geometry.freeName(kind, [...this.configured, ...this.shapes]) : "";
    const edits = new Map(this.state.edits).set(id, { id, kind, name, points: [], settings: {} });
    this.#change({ edits, selected: id, corner: null, unfinished: true });
  }

  // Ends the unfinished shape. One with too few points is dropped.
  finish() {
    if (this.unfinished && !isComplete(this.unfinished)) this.cancel();
    else this.#set({ unfinished: false });
  }

  // Drops the unfinished shape.
  cancel() {
    const edits = new Map(this.state.edits);
    edits.delete(this.state.selected);
    this.#change({ ...EMPTY, edits });
  }

  select(id, corner = null) {
    if (id !== this.state.selected) this.finish();
    this.#set({ selected: id, corner });
  }

  addPoint(point, step) {
    const { kind, points } = this.unfinished;
    const more = [...points, point.map(tidy)];
    const all = kind === "region" && points.length ? corners(...more) : more;
    this.#edit({ points: all }, { corner: null, unfinished: all.length < MAX_POINTS[kind] }, step);
  }

  // Adds a corner halfway between one and the next.
  insertCorner(after, step) {
    const { kind, points } = this.selected;
    if (points.length >= MAX_POINTS[kind]) return;
    const middle = points[after].map((share, axis) => tidy((share + points[(after + 1) % points.length][axis]) / 2));
    const more = [...points.slice(0, after + 1), middle, ...points.slice(after + 1)];
    this.#edit({ points: more }, { corner: after + 1 }, step);
  }

  moveCorner(to, step) {
    const [{ kind, points }, { corner }, point] = [this.selected, this.state, to.map(tidy)];
    if (kind !== "region" || points.length < 4) {
      return this.#edit({ points: points.map((each, at) => (at === corner ? point : each)) }, {}, step);
    }
    const box = corners(point, points[(corner + 2) % 4]);
    this.#edit({ points: box.map((_, at) => box[(at - corner + 4) % 4]) }, {}, step);
  }

  // Moves the selected shape from where its points were, as far as the picture's edges allow.
  moveShape(from, by, step) {
    const box = bounds(from);
    const shift = by.map((each, axis) => Math.min(Math.max(each, -box[axis]), 1 - box[axis + 2]));
    this.#edit({ points: from.map((point) => point.map((share, axis) => tidy(share + shift[axis]))) }, {}, step);
  }

  rename(name) {
    this.#edit({ name }, {}, `rename ${this.state.selected}`);
  }

  setSetting(key, value) {
    const { edits, selected } = this.state;
    this.#edit({ settings: { ...edits.get(selected)?.settings, [key]: value } }, {}, `${key} ${selected}`);
  }

  deleteCorner() {
    this.#edit({ points: this.selected.points.filter((_, at) => at !== this.state.corner) }, { corner: null });
  }

  deleteShape() {
    this.#change({ ...EMPTY, edits: new Map(this.state.edits).set(this.state.selected, null) });
  }

  discard() {
    this.#change(EMPTY);
  }

  undo() {
    this.#travel(this.#undos, this.#redos);
  }

  redo() {
    this.#travel(this.#redos, this.#undos);
  }

  // Takes back a step that is under way, such as a drag, and leaves nothing to redo.
  abandon(step) {
    if (this.#step === step) this.#travel(this.#undos, []);
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.state);
    this.#step = null;
    this.#set(from.pop());
  }

  #edit(parts, more = {}, step = null) {
    const { selected, edits } = this.state;
    const shape = { ...this.selected, settings: edits.get(selected)?.settings ?? {}, ...parts };
    this.#change({ edits: new Map(edits).set(selected, shape), ...more }, step);
  }

  #change(parts, step = null) {
    if (step === null || step !== this.#step) this.#undos = [...this.#undos, this.state].slice(-MAX_UNDOS);
    [this.#redos, this.#step] = [[], step];
    this.#set(parts);
  }

  #set(parts) {
    this.state = { ...this.state, ...parts };
    this.#onChange();
  }
}
