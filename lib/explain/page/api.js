// Asking the cluster, and the shapes of its answers. The Rust types of the same names say what each field means.

import { byId } from "./dom.js";

/** @typedef {{kind: string, namespace: string, name: string}} Name */
/** @typedef {{path: string, before: string?, after: string?}} Field */
/**
 * @typedef {{revision: number, time: string, writer: string, verb: string, object: Name, causes: number[],
 *   summary: string, fields?: Field[], moreFields?: number}} Line
 */
/** @typedef {{name: string, canPause: boolean, isPaused: boolean, state: string, failure: string?, position: number}} Subscriber */
/** @typedef {{subscriber: string, subjects: Name[], causes: Line[], writes: Line[], moves: string[], more: number}} Step */
/** @typedef {{count: number, shown: [string, string, string, string][]}} Pods */
/** @typedef {{name: string, ports: string[], count: number, ready: number, shown: [string, string | null, boolean][]}} Slice */
/** @typedef {{address: string, role: string, backends: number, whyClosed: string?}} ListenerState */
/**
 * @typedef {{namespace: string, name: string, type: string, address: string, selector: string, ports: string[],
 *   pods: Pods, slices: Slice[], moreSlices: number, listeners: ListenerState[], moreListeners: number,
 *   areSlicesStale: boolean, areListenersStale: boolean}} Row
 */
/** @typedef {{revision: number, rows: Row[], moreRows: number, otherPods: Pods?}} Picture */
/**
 * @typedef {{version: string, oldest: number, newest: number, subscribers: Subscriber[], next: Step?,
 *   picture: Picture, lines: Line[]}} View
 */

// The token is taken out of the address bar, which an audience can read. A reload of this tab still finds it.
function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname);
}
takeToken();
addEventListener("hashchange", () => {
  takeToken();
  location.reload();
});

/**
 * @param {"GET" | "POST"} method
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} [query] Those that are null or undefined are left out.
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function ask(method, path, query = {}, signal = undefined) {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem("token") ?? "")}` };
  const response = await fetch(`${path}?${new URLSearchParams(pairs)}`, { method, headers, signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("the cluster does not answer; it may have been stopped");
  });
  const body = await response.json().catch((error) => (response.ok ? Promise.reject(error) : {}));
  if (!response.ok) throw new Error(body.message ?? `the answer was ${response.status}`);
  return body;
}

/**
 * Shows what has gone wrong, or with nothing takes that away.
 * @param {unknown} [error]
 */
export function complain(error) {
  const text = error instanceof Error ? error.message : "";
  byId("problem").hidden = !text;
  byId("problem").textContent = text.charAt(0).toUpperCase() + text.slice(1);
}
