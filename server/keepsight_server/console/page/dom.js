// Everything that the server says reaches the page through `setText`, never as markup.

export const $ = (selector, root = document) => root.querySelector(selector);

export function setText(selector, text, root = document) {
  const element = $(selector, root);
  if (element.textContent !== String(text)) element.textContent = text;
}

/** Give `parent` one child for each item, by id. Children are kept, or a click could fall between two updates. */
export function showAll(parent, template, items, fill) {
  const stale = new Map([...parent.children].map((child) => [child.dataset.id, child]));
  for (const item of items) {
    const id = String(item.id);
    const child = stale.get(id) ?? parent.appendChild($(template).content.firstElementChild.cloneNode(true));
    stale.delete(id);
    child.dataset.id = id;
    fill(child, item);
  }
  stale.forEach((child) => child.remove());
}
