// Pages are trees of plain objects. A string in one only ever becomes a text node.

/** @typedef {{tag: string, props: Record<string, any>, children: (Item | string)[]}} Item */
/** @typedef {Item | string | number | false | null | undefined} Part */
/** @typedef {Part | (Part | Part[])[]} Content */

/** @type {(tag: string, props?: Record<string, any>, ...children: Content[]) => Item} */
export function h(tag, props = {}, ...children) {
  const parts = children.flat(2).filter((part) => part || part === 0);
  return { tag, props, children: parts.map((part) => (part && typeof part === 'object' ? part : String(part))) };
}

/** @type {WeakMap<Node, Item>} */
const drawn = new WeakMap();

/** @type {(item: Item | string) => Node} */
function create(item) {
  if (typeof item === 'string') return document.createTextNode(item);
  const isSvg = item.tag === 'svg' || item.tag === 'path';
  return isSvg ? document.createElementNS('http://www.w3.org/2000/svg', item.tag) : document.createElement(item.tag);
}

/** @type {(element: Element, item: Item) => void} */
function update(element, item) {
  const before = drawn.get(element)?.props ?? {};
  drawn.set(element, item);
  // An end that is in view stays in view as more comes.
  const follows = item.props['data-follow'] && element.scrollHeight - element.scrollTop - element.clientHeight < 4;
  draw(element, item.children);
  if (follows) element.scrollTop = element.scrollHeight;
  for (const [name, value] of Object.entries({ ...Object.fromEntries(Object.keys(before).map((old) => [old, false])), ...item.props })) {
    if (name === 'key' || value === before[name]) continue;
    if (name.startsWith('on') || (name === 'value' && item.tag !== 'progress')) Object.assign(element, { [name]: value });
    else if (value === false || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
}

/**
 * Changes only what differs, so that focus, selection and typing outlast a refresh. An element is reused only
 * for the same `key`, so a button never comes to stand for another job.
 * @type {(parent: Element, items: (Item | string)[]) => void}
 */
export function draw(parent, items) {
  /** @type {(item: Item | string | undefined) => string} */
  const kindOf = (item) => (typeof item === 'object' ? `${item.tag} ${item.props.key}` : '');
  const spare = [...parent.childNodes];
  const nodes = items.map((item) => {
    const found = spare.findIndex((node) => kindOf(drawn.get(node)) === kindOf(item));
    return found < 0 ? create(item) : spare.splice(found, 1)[0];
  });
  for (const node of spare) node.remove();
  items.forEach((item, index) => {
    const node = nodes[index];
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
    if (typeof item === 'object') update(/** @type {Element} */ (node), item);
    else if (node.nodeValue !== item) node.nodeValue = item;
  });
}
