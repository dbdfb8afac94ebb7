// Names and labels reach the page only through these, as text nodes, so they can never be markup.

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

// Leaves what has not changed alone, so that selected text stays selected.
export function fill(parent, children) {
  const now = parent.childNodes;
  if (now.length !== children.length || children.some((child, at) => !child.isEqualNode(now[at]))) {
    parent.replaceChildren(...children);
  }
}

// Makes these very elements the children. Those that are in place are not moved, which would take their focus.
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

export const setText = (parent, text) => fill(parent, text ? [new Text(text)] : []);

// `options` are pairs of a value and its text.
export function setOptions(select, options, chosen) {
  fill(select, options.map(([value, text]) => new Option(text, value)));
  if (select.value !== chosen) select.value = chosen;
}

export function setBadge(badge, state) {
  badge.dataset.state = state ?? "";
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
