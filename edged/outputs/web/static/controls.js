// A camera's buttons that pause it, resume it and accept its view.

import { setText } from "./dom.js";
import { postJson } from "./requests.js";

const ACCEPTABLE_VIEWS = ["moved", "blurred", "covered"];

export class Controls {
  #name;
  #card;

  constructor(name, card) {
    [this.#name, this.#card] = [name, card];
    for (const button of card.querySelectorAll("[data-command]")) {
      button.addEventListener("click", () => this.#send(button));
    }
  }

  update({ paused }, { view, state }) {
    const toggle = this.#card.querySelector(".pause");
    toggle.dataset.command = paused ? "resume" : "pause";
    setText(toggle, paused ? "Resume" : "Pause");
    this.#card.querySelector(".changed-view").hidden = state !== "online" || !ACCEPTABLE_VIEWS.includes(view);
    setText(this.#card.querySelector(".changed-view b"), view);
  }

  async #send(button) {
    const refusal = this.#card.querySelector(".refusal");
    setText(refusal, "");
    try {
      await postJson(`page/cameras/${encodeURIComponent(this.#name)}/${button.dataset.command}`);
    } catch (error) {
      setText(refusal, `${button.dataset.command.replace("_", " ")}: ${error.message}`);
    }
  }
}
