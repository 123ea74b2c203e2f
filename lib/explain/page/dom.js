// Making and replacing elements. A string only ever becomes a text node or an attribute, so no object can be markup.

/** @typedef {Node | string | number | false | null | undefined} Piece */
/** @typedef {Piece | Piece[] | (Piece | Piece[])[]} Content */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @param {Content[]} content @returns {(Node | string)[]} */
const nodes = (content) =>
  content
    .flat(3)
    .filter((piece) => piece || piece === 0)
    .map((piece) => (piece instanceof Node ? piece : String(piece)));

/**
 * @param {string} name A tag and its classes, as in `p.hint`.
 * @param {...Content} content
 */
export function h(name, ...content) {
  const [tag, ...classes] = name.split(".").filter(Boolean);
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  element.append(...nodes(content));
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {Record<string, string | boolean | undefined>} attributes Those that are false or undefined are left out.
 */
export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) if (value) element.setAttribute(name, String(value));
  return element;
}

/**
 * @param {string} classes As in `.primary`.
 * @param {string} key The same each time that it is made, so that it keeps the focus.
 * @param {() => unknown} action
 * @param {...Content} content
 */
export function button(classes, key, action, ...content) {
  const element = set(h(`button${classes}`, ...content), { "data-key": key });
  element.addEventListener("click", action);
  return element;
}

/**
 * Replaces what a container shows, if that has changed. The focus stays with its key, what was unfolded stays so,
 * and whatever has a `data-glow` that is new, or now reads differently, lights up.
 * @param {HTMLElement} container
 * @param {...Content} content
 */
export function fill(container, ...content) {
  const fresh = h("div", ...content);
  const focused = container.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  const stops = [...fresh.querySelectorAll(".roving")];
  const stop =
    stops.find((it) => it.getAttribute("data-key") === focused) ?? stops.find((it) => it.ariaCurrent) ?? stops[0];
  for (const item of stops) item.setAttribute("tabindex", item === stop ? "0" : "-1");
  const opened = [...container.querySelectorAll("details[open] > summary")].map((it) => it.textContent);
  for (const it of fresh.querySelectorAll("details")) it.open = opened.includes(it.firstChild?.textContent ?? "");
  const [now, then] = [fresh.childNodes, container.childNodes];
  if (now.length === then.length && [...now].every((node, index) => node.isEqualNode(then[index]))) return;

  const glowing = () => [...container.querySelectorAll("[data-glow]")];
  const before = new Map(glowing().map((it) => [it.getAttribute("data-glow"), it.textContent]));
  container.replaceChildren(...now);
  if (before.size)
    glowing()
      .filter((it) => before.get(it.getAttribute("data-glow")) !== it.textContent)
      .forEach(glow);
  const again = focused && container.querySelector(`[data-key="${CSS.escape(focused)}"]`);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

/** @param {Element} element */
export function glow(element) {
  element.animate([{ backgroundColor: "var(--glow)", offset: 0 }], { duration: 1400, easing: "ease-in" });
}

/**
 * Makes a long list one stop for the Tab key, with the arrow keys moving among its `.roving` items.
 * @param {HTMLElement} container
 */
export function rove(container) {
  container.addEventListener("keydown", (event) => {
    const items = /** @type {HTMLElement[]} */ ([...container.querySelectorAll(".roving")]);
    const at = items.indexOf(/** @type {HTMLElement} */ (event.target));
    const next = items[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: items.length - 1 }[event.key] ?? -1];
    if (at < 0 || !next) return;
    event.preventDefault();
    [items[at].tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  });
}

/**
 * Shows a panel, and hides the others of its tab list.
 * @param {string} id
 */
export function reveal(id) {
  const tabs = document.querySelector(`[aria-controls="${id}"]`)?.parentElement?.children ?? [];
  for (const tab of tabs) {
    const panel = byId(tab.getAttribute("aria-controls") ?? "");
    panel.hidden = panel.id !== id;
    tab.ariaSelected = String(!panel.hidden);
    tab.setAttribute("tabindex", panel.hidden ? "-1" : "0");
  }
}

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} micros */
export const duration = (micros) =>
  micros < 1e6 ? `${(micros / 1e3).toFixed(1)} ms` : `${(micros / 1e6).toFixed(1)} s`;
