// An event's saved picture and clip: as a thumbnail, and large in a dialog.

import { byId, element, setText, svgElement } from "./dom.js";

let edition = 0; // Part of each address, since a browser shows a picture that it has without asking again.

const address = (path) => `media/${path.split("/").map(encodeURIComponent).join("/")}${edition ? `?${edition}` : ""}`;

byId("player").addEventListener("close", () => byId("player").open || closePlayer());
byId("player").addEventListener("click", ({ target, currentTarget }) => target === currentTarget && closePlayer());

export function closePlayer() {
  byId("player").close();
  byId("media").replaceChildren(); // Which stops the clip and its download.
}

// From now on, each picture is shown only if the device still gives it.
export function forgetPictures() {
  closePlayer();
  edition += 1;
}

export function thumbnail(saved, caption) {
  const event = { ...saved };
  for (const key of saved.missing ?? []) delete event[key];
  if (!event.picture && !event.clip) return element("span", "thumbnail", "No longer saved");
  const button = element("button", "thumbnail");
  if (event.picture) button.append(picture(event, "lazy"));
  if (event.clip) button.append(element("span", "play", "▶ clip"));
  button.setAttribute("aria-label", `${event.clip ? "Play" : "Show"}: ${caption}`);
  button.onclick = () => open(event, caption);
  return button;
}

function picture(event, loading) {
  const image = Object.assign(element("img"), { loading, alt: "", src: address(event.picture) });
  const still = element("span", "still", image);
  image.onerror = () => still.replaceWith(element("span", "", "The picture is not available"));
  image.onload = () => event.picture_box && still.append(outline(event.picture_box, image));
  return still;
}

// The saved picture is undrawn, so its object's box is laid over it, fitted as the picture is.
function outline([left, top, right, bottom], { naturalWidth: width, naturalHeight: height }) {
  const box = { x: left * width, y: top * height, width: (right - left) * width, height: (bottom - top) * height };
  return svgElement("svg", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": true }, svgElement("rect", box));
}

function open(event, caption) {
  setText(byId("caption"), caption);
  byId("media").replaceChildren(event.clip ? video(event) : picture(event, "eager"));
  const links = ["picture", "clip"].filter((key) => event[key]).map((key) => {
    return Object.assign(element("a", "button", `Download ${key}`), { href: address(event[key]), download: "" });
  });
  byId("downloads").replaceChildren(...links);
  byId("player").showModal();
}

function video(event) {
  const settings = { controls: true, autoplay: true, muted: true, playsInline: true, src: address(event.clip) };
  const player = Object.assign(element("video"), settings);
  if (event.picture) player.poster = address(event.picture);
  player.onerror = async () => {
    const { status } = await fetch(player.src, { method: "HEAD" }).catch(() => ({}));
    const reasons = {
      200: "This browser cannot play the clip. Download it instead.",
      403: "This clip is not shown, since its camera is private or has a newer mask.",
      404: "The clip is not there. The oldest are deleted to make room.",
    };
    const reason = element("p", "", reasons[status] ?? "The device does not answer.");
    player.replaceWith(...(event.picture ? [picture(event, "eager")] : []), reason);
  };
  return player;
}
