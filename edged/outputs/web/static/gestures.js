// Turns a mouse, fingers and keys into changes of a drawing. A tap adds or selects, and only a drag moves.

import { handles } from "./sketch.js";
import { edges, isComplete } from "./shapes.js";

const REACH_PX = { mouse: 10, touch: 22 };
const TAP_PX = { mouse: 3, touch: 8 }; // A tap wobbles this far.
const CLOSE_PX = 8; // A tap this near the first corner closes the shape.
const SNAP_PX = 6; // A point this near the picture's edge goes onto it.
const ARROW_KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Gestures {
  cursor = null; // Where Space adds a point, once the keyboard is in use.
  #svg;
  #drawing;
  #onCursor;
  #press = null;

  constructor(svg, drawing, onCursor) {
    [this.#svg, this.#drawing, this.#onCursor] = [svg, drawing, onCursor];
    svg.onpointerdown = (event) => this.#down(event);
    svg.onpointermove = (event) => this.#move(event);
    svg.onpointerup = (event) => this.#up(event);
    svg.onpointercancel = () => this.#abandon();
    // A finger scrolls the page, unless it has landed on something that it can drag.
    const keepStill = (event) => event.touches.length === 1 && this.#press?.grabbed && event.preventDefault();
    svg.addEventListener("touchmove", keepStill, { passive: false });
  }

  // Does what a key means, and returns whether it means anything.
  key({ key, ctrlKey, metaKey, altKey, shiftKey, target }) {
    const drawing = this.#drawing;
    const { selected, unfinished, state } = drawing;
    if ((ctrlKey || metaKey) && /^[zy]$/i.test(key)) {
      this.#abandon();
      if (shiftKey || key === "y") drawing.redo();
      else drawing.undo();
    } else if (ctrlKey || metaKey || altKey || !selected) return false;
    else if (key === "Escape") {
      if (this.#press) this.#abandon();
      else if (unfinished) drawing.cancel();
      else drawing.select(null);
    } else if (key === "Delete" || key === "Backspace") {
      if (unfinished?.points.length) drawing.undo();
      else if (state.corner === null) drawing.deleteShape();
      else if (drawing.canDeleteCorner) drawing.deleteCorner();
    } else if (target !== this.#svg) return false;
    else if (key in ARROW_KEYS) this.#nudge(ARROW_KEYS[key].map((sign) => sign * (shiftKey ? 0.05 : 0.01)));
    else if (key === "Enter") drawing.finish();
    else if (key === " " && unfinished) drawing.addPoint((this.cursor ??= [0.5, 0.5]));
    else if (key === " " && state.corner !== null) drawing.insertCorner(state.corner);
    else if (/^n$/i.test(key) && !unfinished) {
      const next = (state.corner ?? -1) + 1;
      drawing.select(selected.id, next < selected.points.length ? next : null);
    } else return false;
    return true;
  }

  #nudge(by) {
    const drawing = this.#drawing;
    const [{ id, points }, { corner }] = [drawing.selected, drawing.state];
    const moved = (point) => point.map((share, axis) => Math.min(1, Math.max(0, share + by[axis])));
    if (drawing.unfinished) {
      this.cursor = moved(this.cursor ?? [0.5, 0.5]);
      this.#onCursor();
    } else if (corner === null) drawing.moveShape(points, by, `keys ${id}`);
    else drawing.moveCorner(moved(points[corner]), `keys ${id} ${corner}`);
  }

  #down(event) {
    if (!event.isPrimary) return this.#abandon(); // A second finger makes a pinch.
    if (event.button) return;
    const [at, hand] = [this.#place(event), event.pointerType === "touch" ? "touch" : "mouse"];
    const handle = this.#handleAt(at, hand);
    const shape = handle || this.#drawing.unfinished ? undefined : this.#shapeAt(at, REACH_PX[hand]);
    const grabbed = Boolean(handle || (shape && (hand === "mouse" || shape.id === this.#drawing.state.selected)));
    this.#press = { at, hand, handle, shape, grabbed, drag: null };
    this.cursor = null;
    this.#svg.setPointerCapture(event.pointerId);
  }

  #move(event) {
    const [press, at] = [this.#press, this.#place(event)];
    if (!press) {
      const over = !this.#drawing.unfinished && (this.#handleAt(at, "mouse") || this.#shapeAt(at, REACH_PX.mouse));
      this.#svg.style.cursor = over ? "move" : "";
    } else if (event.isPrimary && (press.drag || this.#distance(at, press.at) > TAP_PX[press.hand])) {
      press.drag ??= this.#beginDrag(press);
      press.drag(at);
    }
  }

  // Returns what each move of this drag does. The press itself names the step, so all of it is undone at once.
  #beginDrag(press) {
    const [drawing, { at: start, handle, shape, grabbed }] = [this.#drawing, press];
    const since = (at) => at.map((share, axis) => share - start[axis]);
    if (handle) {
      drawing.select(handle.shape.id, handle.isMiddle ? null : handle.index);
      if (handle.isMiddle) drawing.insertCorner(handle.index, press);
      return (at) => drawing.moveCorner(this.#snapped(since(at).map((by, axis) => handle.point[axis] + by)), press);
    }
    if (grabbed) {
      drawing.select(shape.id);
      return (at) => drawing.moveShape(shape.points, since(at), press);
    }
    if (!drawing.unfinished) return () => {};
    const { id, kind, points } = drawing.unfinished;
    drawing.addPoint(this.#snapped(start), press);
    if (!points.length && (kind === "lines" || kind === "region")) drawing.addPoint(start, press);
    drawing.select(id, kind === "region" ? 2 : drawing.selected.points.length - 1);
    return (at) => drawing.moveCorner(this.#snapped(at), press);
  }

  #up(event) {
    const [drawing, press] = [this.#drawing, this.#press];
    if (!press || !event.isPrimary) return;
    this.#press = null;
    this.#svg.focus({ preventScroll: true });
    if (press.drag) return;
    const [{ unfinished }, { at, handle, shape }] = [drawing, press];
    const isNear = (point, px) => point && this.#distance(at, point) < px;
    if (!unfinished) drawing.select((handle?.shape ?? shape)?.id ?? null, handle && !handle.isMiddle ? handle.index : null);
    else if (isNear(unfinished.points[0], CLOSE_PX) || isNear(unfinished.points.at(-1), TAP_PX.mouse)) {
      if (isComplete(unfinished)) drawing.finish(); // The second test is for a double click.
    } else drawing.addPoint(this.#snapped(at));
  }

  #abandon() {
    if (this.#press) this.#drawing.abandon(this.#press);
    this.#press = null;
  }

  // A finger may be scrolling, and a new shape may share a corner with another. Both take only the selected shape.
  #handleAt(at, hand) {
    const { shapes, state, unfinished } = this.#drawing;
    const offered = shapes.filter(({ id }) => id === state.selected || (hand === "mouse" && !unfinished));
    const nearness = (handle) => this.#distance(at, handle.point) - (handle.shape.id === state.selected ? 2 : 0);
    const all = offered.flatMap((shape) => handles(shape, state, this.#svg.getBoundingClientRect()));
    return all.filter((handle) => nearness(handle) < REACH_PX[hand]).sort((a, b) => nearness(a) - nearness(b))[0];
  }

  // The shape whose edge is nearest, or else the last one around the point. A region is held only by its edge.
  #shapeAt(at, reach) {
    const shapes = this.#drawing.shapes.reverse();
    const nearness = ({ points }) => Math.min(...edges(points).map((edge) => this.#distanceToEdge(at, edge)));
    const near = shapes.filter((shape) => nearness(shape) < reach).sort((a, b) => nearness(a) - nearness(b));
    return near[0] ?? shapes.find(({ kind, points }) => kind !== "region" && encloses(points, at));
  }

  #place({ clientX, clientY }) {
    const { left, top, width, height } = this.#svg.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height];
  }

  #pixels = ([x, y]) => [x * this.#svg.clientWidth, y * this.#svg.clientHeight];

  #snapped(point) {
    const size = this.#pixels([1, 1]);
    return point.map((share, axis) => (Math.min(share, 1 - share) * size[axis] < SNAP_PX ? Number(share > 0.5) : share));
  }

  // In pixels of the screen, so that zooming in with a pinch makes the finger more exact.
  #distance(a, b) {
    return Math.hypot(...this.#pixels([a[0] - b[0], a[1] - b[1]])) * visualViewport.scale;
  }

  #distanceToEdge(at, [from, to]) {
    const [[x, y], [dx, dy]] = [at, to].map((point) => this.#pixels([point[0] - from[0], point[1] - from[1]]));
    const along = Math.min(1, Math.max(0, (x * dx + y * dy) / (dx * dx + dy * dy || 1)));
    return this.#distance(at, from.map((share, axis) => share + along * (to[axis] - share)));
  }
}

function encloses(points, [x, y]) {
  const crosses = ([[x0, y0], [x1, y1]]) => y0 > y !== y1 > y && x < x0 + ((y - y0) * (x1 - x0)) / (y1 - y0);
  return edges(points).filter(crosses).length % 2 === 1;
}
