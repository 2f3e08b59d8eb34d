// Makes an element's children match new HTML, keeping focus, scroll and whatever the user has typed or opened.

const getKey = (node) => `${node.nodeName}#${node.id ?? ""}`;

export function morphHtml(parent, html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  morphChildren(parent, template.content);
}

function morphChildren(parent, target) {
  const childrenByKey = new Map([...parent.children].filter((child) => child.id).map((child) => [getKey(child), child]));
  const targetKeys = new Set([...target.children].map(getKey));
  for (const [name, child] of childrenByKey) if (!targetKeys.has(name)) child.remove();
  let current = parent.firstChild;
  for (const next of [...target.childNodes]) {
    const match = next.id ? childrenByKey.get(getKey(next)) : current && getKey(current) === getKey(next) && current;
    if (match && match === current) current = current.nextSibling;
    else parent.insertBefore(match || next, current);
    if (match) morphNode(match, next);
  }
  while (current) {
    const surplus = current;
    current = current.nextSibling;
    surplus.remove();
  }
}

function morphNode(node, next) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
    return;
  }
  const isPreserved = node.hasAttribute("data-keep") && next.hasAttribute("data-keep");
  if (isPreserved || node.matches("[data-holds][data-dirty]") || node.isEqualNode(next)) return;
  const isClientAttribute = (name) => ["open", "style", "data-dirty", "data-conflict"].includes(name);
  for (const { name } of [...node.attributes]) if (!next.hasAttribute(name) && !isClientAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of next.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  morphChildren(node, next);
  if (node.matches("[data-holds], [data-on-change]")) node.reset();
}
