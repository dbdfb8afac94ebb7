// The pictures of all watched cameras come over one connection, since a browser opens only six to a host.
// Each is a line of JSON notes and then `bytes` of JPEG. An empty line of notes shows that the link still works.

const STALL_MS = 6000;
const NEWLINE = 10;

export class Pictures {
  #onPicture;
  #onFailure;
  #open = null;

  // `onFailure` is given the reason why no pictures come, and null once they do again.
  constructor(onPicture, onFailure) {
    [this.#onPicture, this.#onFailure] = [onPicture, onFailure];
  }

  // Call it often: it does nothing while these cameras are streaming, and starts again after a failure.
  watch(cameras) {
    const names = cameras.join(",");
    if (this.#open?.names === names) return;
    this.#open?.stop.abort();
    const open = (this.#open = names ? { names, stop: new AbortController() } : null);
    if (!open) return;
    const ended = (refusal) => {
      clearTimeout(open.timer);
      open.stop.abort();
      if (this.#open !== open) return;
      this.#open = null;
      this.#onFailure(refusal ?? "The picture has stopped. Connecting again…");
    };
    this.#read(open).then(ended, () => ended());
  }

  // Resolves with the device's reason if it refuses.
  async #read(open) {
    const awaitBytes = () => {
      clearTimeout(open.timer);
      open.timer = setTimeout(() => open.stop.abort(), STALL_MS);
    };
    awaitBytes();
    const answer = await fetch(`page/pictures?cameras=${open.names}`, { signal: open.stop.signal });
    if (!answer.ok) return `No picture: ${(await answer.json()).error}`;
    const reader = answer.body.getReader();
    let bytes = new Uint8Array();
    for (let read; !(read = await reader.read()).done; ) {
      awaitBytes();
      bytes = this.#takePictures(joined(bytes, read.value));
    }
  }

  #takePictures(bytes) {
    for (let start; (start = bytes.indexOf(NEWLINE) + 1); ) {
      const notes = JSON.parse(new TextDecoder().decode(bytes.subarray(0, start)));
      const end = start + (notes.bytes ?? 0);
      if (bytes.length < end) break;
      this.#onFailure(null);
      if (notes.bytes) this.#onPicture(notes, new Blob([bytes.subarray(start, end)], { type: "image/jpeg" }));
      bytes = bytes.subarray(end);
    }
    return bytes;
  }
}

function joined(first, second) {
  const both = new Uint8Array(first.length + second.length);
  both.set(first);
  both.set(second, first.length);
  return both;
}
