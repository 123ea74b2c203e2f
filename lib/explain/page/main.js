// Follows the cluster, and ties the page's controls to it.
//
// The page keeps only what its user has chosen. All else is drawn afresh from the newest view.

import { ask, complain } from "./api.js";
import { byId, fill, h, inputById, reveal, rove } from "./dom.js";
import { control, sendRequest, showChange, showPlan, showSubscribers, showWhy } from "./inspector.js";
import * as lessons from "./lessons.js";
import * as log from "./log.js";
import * as picture from "./picture.js";

/** @import {Row, View} from "./api.js" */

/** A busy cluster is drawn no more often than this, in milliseconds. */
const FRAME = 120;
const RETRY = 2000;

/** @type {View | undefined} */
let view;
/** @type {{service?: Row, change: number?, past: number?}} */
const chosen = { change: null, past: null };
/** Whether the view has to be fetched though the cluster has not changed. */
let isStale = true;
/** @type {AbortController | undefined} */
let waiting;

function refresh() {
  isStale = true;
  waiting?.abort();
}

async function follow() {
  for (let hasFailed = false; ; ) {
    const [unless, search, service] = [
      isStale ? null : view?.version,
      inputById("find-change").value,
      inputById("find-service").value,
    ];
    waiting = isStale ? undefined : new AbortController();
    isStale = false;
    try {
      const last = view?.version;
      view = await ask("GET", "/page/view", { unless, search, service, revision: chosen.past }, waiting?.signal);
      if (hasFailed) complain();
      hasFailed = false;
      draw(view?.version !== last);
    } catch (error) {
      if (waiting?.signal.aborted) continue;
      complain(error);
      showStatus("failing", "Not connected");
      hasFailed = isStale = true;
    }
    await new Promise((resume) => setTimeout(resume, hasFailed ? RETRY : isStale ? 0 : FRAME));
  }
}

/** @param {boolean} hasChanged Whether the cluster has, since it was last drawn. */
function draw(hasChanged) {
  if (!view) return;
  const { oldest, newest, subscribers, next, lines } = view;
  const { rows, revision } = view.picture;
  const isLive = chosen.past === null;

  const row = chosen.service ? (rows.find((it) => keyOf(it) === keyOf(chosen.service)) ?? chosen.service) : rows[0];
  const isNew = keyOf(row) !== keyOf(chosen.service);
  chosen.service = row;
  if (isNew || (hasChanged && isInSight("why"))) showWhy(row, false);
  if (hasChanged && isInSight("change")) showChange(chosen.change, chooseChange);
  const blank = inputById("find-service").value
    ? "No Service has such a name."
    : "There are no Services. Apply one, and it appears here.";
  fill(byId("picture"), !rows.length && h("p.blank", blank), picture.draw(view.picture, keyOf(row), chooseService));
  fill(byId("log"), log.draw(lines, isLive ? subscribers : [], newest, chosen.change, chooseChange));
  showSubscribers(subscribers);
  showPlan(next, subscribers);

  Object.assign(inputById("slider"), { min: oldest, max: newest, value: chosen.past ?? newest });
  byId("revision").textContent = isLive ? String(newest) : `${revision} of ${newest}`;
  byId("moment").textContent = isLive ? "" : `As it was at revision ${revision}, with the listeners that it called for`;
  byId("cluster").classList.toggle("past", !isLive);
  byId("live").ariaPressed = String(isLive);

  const paused = subscribers.filter((it) => it.isPaused).length;
  const [failing, busy] = ["failing", "busy"].map((state) => subscribers.find((it) => it.state === state));
  fill(/** @type {HTMLElement} */ (byId("pause").firstElementChild), paused ? "Resume all" : "Pause all");
  byId("step").ariaDisabled = String(!next);
  if (failing) showStatus("failing", `${failing.name} is failing`);
  else if (paused)
    showStatus("waiting", paused === subscribers.filter((it) => it.canPause).length ? "Paused" : `${paused} paused`);
  else showStatus(busy ? "busy" : "ready", busy ? "Working" : "Settled");
}

/** @param {string} id */
const isInSight = (id) => !document.hidden && byId(id).checkVisibility();

/** @param {Row | undefined} row */
const keyOf = (row) => row && picture.keyOf(row);

/** @param {string} state @param {string} text */
function showStatus(state, text) {
  byId("status").className = `pill ${state}`;
  fill(byId("status"), text);
}

/** @param {Row} row */
function chooseService(row) {
  chosen.service = row;
  show("why");
  draw(false);
}

/** @param {number} revision */
function chooseChange(revision) {
  if (chosen.change !== revision) byId("change").scrollTop = 0;
  chosen.change = revision;
  show("change");
  draw(false);
}

/** @param {string} panel */
function show(panel) {
  reveal(panel);
  byId("controls").hidden = byId("cluster").hidden;
  if (panel === "why") showWhy(chosen.service, true);
  if (panel === "cluster") draw(true);
  if (panel === "change") showChange(chosen.change, chooseChange);
  if (panel === "lessons") lessons.open().catch(complain);
}

/** @param {number} revision The newest means now, whatever comes. */
function travel(revision) {
  if (!view) return;
  byId("log").scrollTop = 0;
  chosen.past = revision >= view.newest ? null : Math.max(view.oldest, revision);
  refresh();
}

/**
 * A button that stays pressed, from one visit to the next.
 * @param {string} name Its id, and the class that it gives the page.
 * @param {boolean} usual
 */
function preference(name, usual) {
  const apply = (/** @type {boolean} */ isOn) => {
    byId(name).ariaPressed = String(document.documentElement.classList.toggle(name, isOn));
  };
  apply(localStorage.getItem(name) === null ? usual : localStorage.getItem(name) === "true");
  byId(name).addEventListener("click", () => {
    const isOn = byId(name).ariaPressed !== "true";
    localStorage.setItem(name, String(isOn));
    apply(isOn);
  });
}

const togglePause = () => control(view?.subscribers.some((it) => it.isPaused) ? "resume" : "pause");
const step = () => {
  goLive();
  if (view?.next) control("step");
};
const request = () => {
  if (byId("why").hidden) show("why");
  sendRequest().catch(complain);
};
const goLive = () => travel(Infinity);
const nudge = (/** @type {number} */ by) => () => travel((chosen.past ?? view?.newest ?? 0) + by);

/** @type {Record<string, Record<string, () => unknown>>} */
const KEYS = {
  cluster: { p: togglePause, s: step, r: request, l: goLive, "[": nudge(-1), "]": nudge(1) },
  lessons: { arrowright: () => lessons.turn(1).catch(complain), arrowleft: () => lessons.turn(-1) },
};
addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("[type=search], select");
  const isHeld = event.repeat && !"[]".includes(event.key);
  // Some keyboards need Ctrl and Alt together for a bracket.
  if (isTyping || isHeld || event.defaultPrevented || event.metaKey || event.ctrlKey !== event.altKey) return;
  KEYS[byId("cluster").hidden ? "lessons" : "cluster"][event.key.toLowerCase()]?.();
});
for (const [id, action] of Object.entries({ pause: togglePause, step, request, live: goLive })) {
  byId(id).addEventListener("click", action);
}
for (const tab of document.querySelectorAll("button[role=tab]")) {
  tab.addEventListener("click", () => show(tab.getAttribute("aria-controls") ?? ""));
  tab.addEventListener("keydown", (event) => {
    const key = event instanceof KeyboardEvent && event.key;
    const next = key === "ArrowRight" ? tab.nextElementSibling : key === "ArrowLeft" && tab.previousElementSibling;
    if (!(next instanceof HTMLElement)) return;
    event.preventDefault();
    next.focus();
    next.click();
  });
}
document.addEventListener("visibilitychange", () => draw(true));
byId("slider").addEventListener("input", () => travel(inputById("slider").valueAsNumber));
for (const id of ["find-service", "find-change"]) byId(id).addEventListener("input", refresh);
for (const id of ["picture", "log", "change", "subscribers", "contents"]) rove(byId(id));
preference("dark", matchMedia("(prefers-color-scheme: dark)").matches);
preference("large", false);
for (const panel of ["cluster", "why"]) show(panel);
follow();
