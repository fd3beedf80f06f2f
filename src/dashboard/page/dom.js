// Changing the page in place, so that scrolling, selections and open logs survive. Text is only ever set as text.

export const $ = (id) => document.getElementById(id);

export function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// With what stands between backticks set as code.
export function prose(element, text) {
  if (element.said === text) return;
  element.said = text;
  const pieces = text.split("`");
  if (pieces.length % 2 === 0) return write(element, text);
  element.replaceChildren(...pieces.map((piece, at) => (at % 2 ? make("code", "", piece) : piece)));
}

// Gives `parent` a child for each item. One whose key is unchanged keeps its element.
export function list(parent, items, key, create, update) {
  const keys = new Set(items.map(key));
  [...parent.children].filter((child) => !keys.has(child.key)).forEach((child) => child.remove());
  const known = new Map([...parent.children].map((child) => [child.key, child]));
  let next = parent.firstElementChild;
  items.forEach((item, at) => {
    const child = known.get(key(item, at)) ?? Object.assign(create(item), { key: key(item, at) });
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
    update?.(child, item, at);
  });
}

const place = (_, at) => at;

export function table(element, header, rows) {
  list(element, rows.length ? [header, ...rows] : [], place, () => make("tr"), (row, cells, at) =>
    list(row, cells, place, () => make(at ? "td" : "th"), (cell, text) => write(cell, String(text))));
}

export const number = (count) => count.toLocaleString("en");
export const counted = (count, thing) => `${number(count)} ${thing}${count === 1 ? "" : "s"}`;

export async function ask(path, signal = AbortSignal.timeout(20000)) {
  const response = await fetch(path, { signal });
  if (!response.ok) throw Object.assign(new Error(response.statusText), { status: response.status });
  return response.json();
}
