// The pipeline: a row for each Service, read from left to right in the order of cause and effect.

import { button, count, h, set } from "./dom.js";

/** @import {ListenerState, Picture, Pods, Row, Slice} from "./api.js" */
/** @import {Content} from "./dom.js" */

/** More Pods than this are dots, and more addresses than this are counted. */
const MAX_NAMED = 4;

/** @type {Record<string, string>} */
const STATES = {
  ready: "ready",
  unready: "not ready",
  starting: "starting",
  unscheduled: "no node",
  terminating: "terminating",
  finished: "finished",
};

/** @param {{namespace: string, name: string}} object */
export const keyOf = ({ namespace, name }) => `${namespace}/${name}`;

/**
 * @param {Picture} picture
 * @param {string} [chosen] The key of the Service to mark.
 * @param {(row: Row) => void} [choose] Without it, nothing can be chosen.
 */
export function draw({ rows, moreRows, otherPods }, chosen, choose) {
  const heads = ["Service", "selector", "Pods", "controller", "Endpoints", "proxy", "Listeners"];
  return [
    rows.length > 0 &&
      h(
        "div.row.heads",
        heads.map((text, index) => h(index % 2 ? "span.by" : "span", text)),
      ),
    rows.map((it) => row(it, keyOf(it) === chosen, choose)),
    moreRows > 0 && h("p.hint.more", `And ${count(moreRows, "more Service")}. Find one by its name.`),
    otherPods && otherPods.count > 0 && h("div.others", h("p.hint", "Selected by no Service"), pods(otherPods, "")),
  ];
}

/** @param {Row} it @param {boolean} isChosen @param {(row: Row) => void} [choose] */
function row(it, isChosen, choose) {
  const key = keyOf(it);
  /** @param {string} part @param {boolean} isEmpty @param {...Content} content */
  const card = (part, isEmpty, ...content) =>
    set(h(`div.card.${part}${isEmpty ? ".empty" : ""}`, ...content), { "data-glow": `${key} ${part}` });
  const about = [
    h("strong", it.name, h("small", ` ${it.namespace}`)),
    it.type ? h("span.mono", it.address === "None" ? "headless" : it.address) : h("span.bad", "deleted"),
    it.ports.map((port) => h("span.mono", port)),
    it.selector && h("span.selector", it.selector.replaceAll(",", ", ")),
  ];
  const service = choose
    ? button(".card.service.roving", key, () => choose(it), ...about)
    : h("div.card.service", ...about);
  const [endpoints, ready] = [it.slices.some((slice) => slice.count), it.slices.some((slice) => slice.ready)];
  const lacksPort = ready && it.ports.length > 0 && it.slices.every((slice) => !slice.ports.length);
  const isServed = it.listeners.some((listener) => listener.backends);
  const noListener = it.address === "None" || it.type === "ExternalName" ? "It needs none" : "None";
  return h(
    isChosen ? "div.row.chosen" : "div.row",
    set(service, { "aria-current": isChosen, "data-glow": `${key} service` }),
    arrow(!it.selector ? "unused" : it.pods.count ? "flows" : "cut"),
    card(
      "pods",
      !it.pods.count,
      it.pods.count ? pods(it.pods, it.namespace) : it.selector ? "None selected" : "No selector",
    ),
    arrow(it.areSlicesStale ? "stale" : !it.selector ? "unused" : lacksPort ? "portless" : ready ? "flows" : "idle"),
    card("slices", !endpoints, slices(it.slices, it.moreSlices)),
    arrow(it.areListenersStale ? "stale" : isServed ? "flows" : it.listeners.length ? "idle" : "unused"),
    card(
      "listeners",
      !it.listeners.length,
      it.listeners.length ? it.listeners.map(listener) : noListener,
      it.moreListeners > 0 && h("span.hint", `and ${it.moreListeners} more`),
    ),
  );
}

const ARROWS = { flows: "", idle: "", unused: "", cut: "no match", portless: "no port", stale: "behind" };

/** @param {keyof typeof ARROWS} state */
const arrow = (state) => h(`div.arrow.${state}`, h("span", ARROWS[state]));

/** @param {string} name @param {string} runtime */
const titleOf = (name, runtime) => (runtime ? `${name} (${runtime} Pod)` : name);

/** @param {Pods} pods @param {string} namespace */
function pods({ count: all, shown }, namespace) {
  if (all <= MAX_NAMED && shown.length === all) {
    return shown.map(([name, state, address, runtime]) =>
      set(
        h(
          "span.item",
          h(`i.dot.${state}`),
          h("span.name", name),
          h("small", state === "ready" ? address : STATES[state]),
        ),
        { "data-pod": `Pod ${namespace}/${name}`, title: titleOf(name, runtime) },
      ),
    );
  }
  const tally = Object.entries(STATES).flatMap(([state, words]) => {
    const number = shown.filter((pod) => pod[1] === state).length;
    return number ? [`${number.toLocaleString("en")} ${words}`] : [];
  });
  const dots = shown.map(([name, state, , runtime]) =>
    set(h(`i.dot.${state}`), {
      "data-pod": `Pod ${namespace}/${name}`,
      title: `${titleOf(name, runtime)}: ${STATES[state]}`,
    }),
  );
  return [
    h("span", h("strong", count(all, "Pod")), shown.length === all && h("small", ` ${tally.join(", ")}`)),
    set(h(all > 120 ? "span.dots.tiny" : "span.dots", dots), { "aria-hidden": true }),
  ];
}

/** @param {Slice[]} all @param {number} more */
function slices(all, more) {
  if (!all.length) return "No slice";
  const isBrief = all.length > 1 || all[0].count > MAX_NAMED;
  const each = all.map(({ name, ports, count: total, ready, shown }) => {
    if (isBrief) {
      const dot = h(ready === total ? "i.dot.ready" : ready ? "i.dot" : "i.dot.unready");
      return set(h("span.item", dot, h("span", `${ready} of ${total} ready`)), { title: name });
    }
    const addresses = shown.map(([address, node, isReady]) =>
      h(
        "span.item",
        h(isReady ? "i.dot.ready" : "i.dot.unready"),
        h("span.mono", address),
        h("small", isReady ? node : "not ready"),
      ),
    );
    return total
      ? [addresses, h("small", ports.length ? `port ${ports.join(", ")}` : "no port")].flat()
      : "An empty slice";
  });
  return [each.flat(), more > 0 && h("span.hint", `and ${count(more, "more slice")}`)];
}

/** @param {ListenerState} state */
function listener({ address, role, backends, whyClosed }) {
  const leads = role === "health check" ? `counts ${backends}` : count(backends, "backend");
  const [ip, port] = address.split(/:(?=[^:]*$)/);
  const state = whyClosed ? "finished" : backends ? "ready" : "unready";
  return set(
    h(
      "span.listener",
      h("span.item", h(`i.dot.${state}`), h("span.mono", ip, h("wbr"), `:${port.replace("/TCP", "")}`)),
      h("small", `${role}, ${whyClosed ? `not open: ${whyClosed.split(";")[0]}` : leads}`),
    ),
    { title: whyClosed ?? undefined },
  );
}
