// The command that teaches a detector from a camera's data set, and then has the camera use it.

import { SERVICE_CONFIG, shellWord } from "./changes.js";

const COUNTING_FPS = 10; // People pass under a door in a second.

export function teachCommand({ config_path: config, cameras }, camera, { path, settings }) {
  const model = `${camera.slice(0, 57)}-taught`; // A name has at most 64 characters.
  const file = `${config.slice(0, config.lastIndexOf("/") + 1)}${model}.tflite`;
  // Only the service's own user and root can read its state folder.
  const [edged, named] = config === SERVICE_CONFIG ? [["sudo", "edged"], []] : [["edged"], ["-c", config]];
  const commands = [[...edged, "teach", path, "-o", file]];
  if (cameras[camera].model !== model) {
    const key = (name) => `cameras.${camera}.${name}`;
    commands.push([
      ...[...edged, "set", ...named, `models.${model}.path`, `${model}.tflite`],
      // With a second model, every camera must name its own.
      ...Object.entries(cameras).flatMap(([name, each]) => [`cameras.${name}.model`, name === camera ? model : each.model]),
      ...(cameras[camera].lines && settings.fps && settings.fps < COUNTING_FPS ? [key("fps"), `${COUNTING_FPS}`] : []),
      // These name the old model's labels.
      ...["objects", "merge"].filter((name) => Object.keys(settings[name] ?? {}).length).flatMap((name) => ["--remove", key(name)]),
    ]);
  }
  return commands.map((words) => words.map(shellWord).join(" ")).join(" &&\n");
}
