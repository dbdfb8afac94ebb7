// Names and labels reach the page only through these, as text nodes, so they can never be markup.

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export const fromTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

// Leaves what has not changed alone, so that selected text stays selected.
export function fill(parent, children) {
  const now = parent.childNodes;
  if (now.length !== children.length || children.some((child, at) => !child.isEqualNode(now[at]))) {
    parent.replaceChildren(...children);
  }
}

export const setText = (parent, text) => fill(parent, text ? [new Text(text)] : []);

export function setBadge(badge, state) {
  badge.dataset.state = state;
  setText(badge, state);
}

// Keeps one card in `parent` for each name. A card has `root`, and may have `close`.
export function keepCards(cards, names, parent, make) {
  for (const [name, card] of cards) {
    if (names.includes(name)) continue;
    card.close?.();
    card.root.remove();
    cards.delete(name);
  }
  for (const name of names.filter((each) => !cards.has(each))) {
    cards.set(name, make(name));
    parent.append(cards.get(name).root);
  }
}
