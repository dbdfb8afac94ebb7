// The difference between the config's shapes and the edited ones, for Save, as an `edged set` command and as YAML.

import { bounds, isNamed, same } from "./shapes.js";

export const SERVICE_CONFIG = "/etc/edged/edged.yaml";

// Each change is [keys below the camera, value]. A value that is undefined removes the key.
export function changesBetween(configured, edited) {
  const of = (kind) => [configured, edited].map((shapes) => shapes.filter((shape) => shape.kind === kind));
  const whole = (kind, value) => {
    const [before, after] = of(kind).map((shapes) => (shapes.length ? value(shapes) : undefined));
    return same(before, after) ? [] : [[[kind], after]];
  };
  return [
    ...whole("region", ([region]) => bounds(region.points)),
    ...["ignore", "mask"].flatMap((kind) => whole(kind, (areas) => areas.map((area) => area.points))),
    ...["zones", "lines"].flatMap((kind) => namedChanges(kind, ...of(kind))),
  ];
}

function namedChanges(kind, before, after) {
  const keysOf = ({ points, settings }) => ({ points, ...settings });
  const set = after.flatMap((shape) => {
    const old = before.find(({ id, name }) => id === shape.id && name === shape.name);
    if (!old) return [[[kind, shape.name], keysOf(shape)]];
    const changed = Object.entries(keysOf(shape)).filter(([key, value]) => !same(value, keysOf(old)[key]));
    return changed.map(([key, value]) => [[kind, shape.name, key], value]);
  });
  const removed = before.filter(({ name }) => !after.some((shape) => shape.name === name));
  return [...set, ...removed.map(({ name }) => [[kind, name], undefined])];
}

// The changes as Save takes them, in order. It sets only keys that can be drawn, so it must be told of a renaming, for
// a shape to keep its other keys: a zone's or line's own value is its new name. Null removes a key.
export function toRequest(configured, edited) {
  const nameNow = ({ id }) => edited.find((shape) => shape.id === id)?.name;
  const named = configured.filter(({ kind }) => isNamed(kind));
  const removed = named.filter((shape) => !nameNow(shape));
  const renamed = named.filter((shape) => nameNow(shape) && nameNow(shape) !== shape.name);
  const kept = configured.filter((shape) => !removed.includes(shape));
  const changes = changesBetween(kept.map((shape) => ({ ...shape, name: nameNow(shape) })), edited);
  return [
    ...removed.map(({ kind, name }) => [[kind, name], null]),
    // In two steps, since two shapes may swap their names.
    ...renamed.map(({ kind, name }, at) => [[kind, name], `being-renamed-${at}`]),
    ...renamed.map((shape, at) => [[shape.kind, `being-renamed-${at}`], nameNow(shape)]),
    ...changes.flatMap(keyByKey),
  ];
}

function keyByKey([keys, value]) {
  if (keys.length !== 2) return [[keys, value ?? null]];
  return Object.entries(value).flatMap(([key, each]) => (each === undefined ? [] : [[[...keys, key], each]]));
}

export function toCommand(configPath, camera, changes) {
  const key = (keys) => ["cameras", camera, ...keys].join(".");
  const set = changes.flatMap(([keys, value]) => (value === undefined ? [] : [key(keys), flow(value)]));
  const remove = changes.flatMap(([keys, value]) => (value === undefined ? ["--remove", key(keys)] : []));
  const start = configPath === SERVICE_CONFIG ? ["sudo", "edged", "set"] : ["edged", "set", "-c", configPath];
  return [...start, ...set, ...remove].map(shellWord).join(" ");
}

export function toYaml(camera, changes) {
  const lines = ["# Merge this into the config file. A key that is there already gets the new value."];
  const opened = new Set();
  for (const [below, value] of changes) {
    const keys = ["cameras", camera, ...below];
    if (value === undefined) {
      lines.splice(1, 0, `# Remove ${keys.join(".")}`);
      continue;
    }
    keys.forEach((key, depth) => {
      const path = keys.slice(0, depth + 1).join(".");
      const text = depth === keys.length - 1 ? ` ${flow(value)}` : "";
      if (!opened.has(path)) lines.push(`${"  ".repeat(depth)}${flow(key)}:${text}`);
      opened.add(path);
    });
  }
  return `${lines.slice(opened.size ? 0 : 1).join("\n")}\n`;
}

// A value as YAML on one line.
function flow(value) {
  if (Array.isArray(value)) return `[${value.map(flow).join(", ")}]`;
  if (typeof value === "object") {
    const entries = Object.entries(value).filter(([, each]) => each !== undefined);
    return `{${entries.map(([key, each]) => `${flow(key)}: ${flow(each)}`).join(", ")}}`;
  }
  if (typeof value !== "string") return String(value);
  const plain = /^[A-Za-z][\w-]*$/.test(value) && !/^(y|n|yes|no|on|off|true|false|null)$/i.test(value);
  return plain ? value : JSON.stringify(value.replaceAll("${", () => "$${")); // Or the config would expand it.
}

export const shellWord = (word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
