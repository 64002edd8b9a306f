// Make the page look like a fresh copy of itself, changing as little as possible, so that
// focus, selection, scrolling and half-typed filters outlive an update.

const keyOf = (node) => node.dataset?.key;

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) return morphText(old, fresh);
  if (old.hasAttribute("data-own") || old.isEqualNode(fresh)) return; // a script keeps those up
  if (old.matches("details")) fresh.open = old.open;
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, [...fresh.childNodes]);
}

function morphText(old, fresh) {
  if (old.data !== fresh.data) old.data = fresh.data;
}

// A child with a key stays with that key. The others are paired in order, by their tag.
function morphChildren(parent, wanted) {
  const kindOf = (node) => `${node.nodeName} ${keyOf(node) ?? ""}`;
  const spare = new Map();
  for (const child of [...parent.childNodes].reverse()) {
    if (!spare.has(kindOf(child))) spare.set(kindOf(child), []);
    spare.get(kindOf(child)).push(child);
  }
  const children = wanted.map((fresh) => {
    const old = spare.get(kindOf(fresh))?.pop();
    if (old) morph(old, fresh);
    return old ?? fresh;
  });
  for (const left of spare.values()) left.forEach((child) => child.remove());
  let place = parent.firstChild;
  for (const child of children) {
    // Moving an element would cost it the focus, so what lies before that one is moved instead.
    if (child === place || child.contains(document.activeElement)) place = child.nextSibling;
    else parent.insertBefore(child, place);
  }
}
