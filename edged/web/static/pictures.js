// The pictures of all watched cameras come over one connection, since a browser opens only six to a host.

const MAX_HEAD_BYTES = 256;

export class Pictures {
  #onPicture;
  #open = null;

  constructor(onPicture) {
    this.#onPicture = onPicture;
  }

  // Call it often: it does nothing while these cameras are streaming, and starts again after a failure.
  watch(cameras) {
    const names = cameras.join(",");
    if (this.#open?.names === names) return;
    this.#open?.stop.abort();
    const open = (this.#open = names ? { names, stop: new AbortController() } : null);
    if (!open) return;
    const ended = () => {
      open.stop.abort();
      if (this.#open === open) this.#open = null;
    };
    this.#read(open).then(ended, ended);
  }

  async #read({ names, stop }) {
    const answer = await fetch(`page/pictures?cameras=${names}`, { signal: stop.signal });
    if (!answer.ok) return;
    const reader = answer.body.getReader();
    let bytes = new Uint8Array();
    for (let read; !(read = await reader.read()).done; ) {
      bytes = this.#takePictures(joined(bytes, read.value));
    }
  }

  #takePictures(bytes) {
    for (;;) {
      const head = String.fromCharCode(...bytes.subarray(0, MAX_HEAD_BYTES));
      const fields = /Content-Length: (\d+)\r\nX-Camera: (\S+)\r\n\r\n/.exec(head);
      if (!fields) return bytes;
      const start = fields.index + fields[0].length;
      const end = start + Number(fields[1]);
      if (bytes.length < end) return bytes;
      this.#onPicture(fields[2], new Blob([bytes.subarray(start, end)], { type: "image/jpeg" }));
      bytes = bytes.subarray(end);
    }
  }
}

function joined(first, second) {
  const both = new Uint8Array(first.length + second.length);
  both.set(first);
  both.set(second, first.length);
  return both;
}
