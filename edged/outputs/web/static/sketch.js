// Draws a camera's shapes over its picture, as SVG.

import { fill, svgElement } from "./dom.js";
import { MAX_POINTS, edges, same } from "./shapes.js";
import { ARROWS, crossings, total } from "./words.js";

const MIN_EDGE_PX = 70; // A shorter edge has no room for a handle in its middle.
const NARROW_PX = 480; // A narrower picture has no room for counts beside the names.
const LETTER_PX = 7.5;
const CAPTIONS = { ignore: "ignored", mask: "masked", region: "region" };

// The points of a shape that can be dragged: its corners and, once it is selected, the middles of its edges.
export function handles(shape, { selected, unfinished }, { width, height }) {
  const { id, kind, points } = shape;
  const corners = points.map((point, index) => ({ shape, point, index, isMiddle: false }));
  if (id !== selected || unfinished || points.length >= MAX_POINTS[kind]) return corners;
  const middles = points.flatMap(([x0, y0], index) => {
    const [x1, y1] = points[(index + 1) % points.length];
    const middle = { shape, point: [(x0 + x1) / 2, (y0 + y1) / 2], index, isMiddle: true };
    return Math.hypot((x1 - x0) * width, (y1 - y0) * height) < MIN_EDGE_PX ? [] : [middle];
  });
  return [...corners, ...middles];
}

// `counts` is the camera's state, and `cursor` the keyboard's place in the picture. `sized` is the zone whose size can be
// typed now, if any.
export function paintSketch(svg, { shapes, configured, state, unfinished }, { counts, cursor, sized }) {
  const size = svg.getBoundingClientRect();
  const pixels = ([x, y]) => [x * size.width, y * size.height];
  const groups = shapes.map((shape) => {
    const isSelected = shape.id === state.selected;
    const before = configured.find(({ id }) => id === shape.id);
    const dots = handles(shape, state, size).map(({ point, index, isMiddle }) => {
      const [cx, cy] = pixels(point);
      const role = isMiddle ? "middle" : isSelected && index === state.corner ? "picked" : "corner";
      return svgElement("circle", { class: role, cx, cy, r: isSelected && !isMiddle ? 7 : isMiddle ? 5 : 3.5 });
    });
    const points = shape.points.map(pixels).join(" ");
    const outline = ["shadow", "outline"].map((layer) => svgElement("polygon", { class: layer, points }));
    const text = caption(shape, before?.name, size.width < NARROW_PX ? {} : counts);
    const name = shape.points.length ? [tag(text, shape.points.map(pixels), size)] : [];
    const sides = shape.id === sized?.id ? sideTags(shape.points.map(pixels)) : [];
    const classes = [shape.kind, isSelected && "selected", !same(shape, before) && "changed"];
    return svgElement("g", { class: classes.filter(Boolean).join(" ") }, ...outline, ...dots, ...name, ...sides);
  });
  if (cursor && unfinished) {
    groups.push(svgElement("path", { class: "crosshair", d: `M${pixels(cursor)} m-12,0 h24 m-12,-12 v24` }));
  }
  fill(svg, groups);
}

function caption({ kind, name, settings }, configuredName, { zones = {}, zone_labels = {}, lines = {} }) {
  const own = (entries) => (Object.hasOwn(entries, configuredName) ? entries[configuredName] : undefined);
  if (kind in CAPTIONS) return CAPTIONS[kind];
  const count = kind === "lines" ? crossings(own(lines)) : (own(zone_labels) ?? (own(zones) && total(own(zones))));
  const title = settings.in ? `${name} (in ${ARROWS[settings.in]})` : name;
  return count === undefined || count === "" ? title : `${title}: ${count}`;
}

// Inside the zone, where they do not run into its name.
function sideTags(points) {
  const mean = (all) => [0, 1].map((axis) => all.reduce((sum, point) => sum + point[axis], 0) / all.length);
  return edges(points).slice(0, 2).map((edge, at) => {
    const [x, y] = mean([...edge, mean(points)]);
    return svgElement("text", { class: "side-tag", x, y }, `side ${at + 1}`);
  });
}

// Beside the shape's top left corner, and inside the picture.
function tag(text, points, { width, height }) {
  const [x, y] = points.reduce((best, point) => (point[0] + point[1] < best[0] + best[1] ? point : best));
  const left = Math.max(4, Math.min(x + 10, width - text.length * LETTER_PX));
  return svgElement("text", { x: left, y: Math.min(y < 24 ? y + 18 : y - 8, height - 6) }, text);
}
