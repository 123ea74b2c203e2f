// The right-hand side: why for one Service, one change with its causes and effects, the controllers, and the next step.

import { ask, complain } from "./api.js";
import { button, byId, count, duration, fill, glow, h, inputById, set } from "./dom.js";
import { diff, named } from "./log.js";
import { keyOf } from "./picture.js";

/** @import {Line, Name, Row, Step, Subscriber} from "./api.js" */
/** @typedef {{name: string, state: string, summary: string, evidence: string[], fix: {advice: string, commands: string[]}?}} Link */
/** @typedef {{url: string, backend: string?, status: string?, body: string, failure: string?, micros: number}} Reply */
/** @typedef {{depth: number, micros: number, change: Line?, moves: string[]}} TraceStep */

/** @type {Record<string, string>} */
const MARKS = { ok: "✓", note: "!", broken: "✗", skipped: "" };
const MAX_REPLIES = 3;

/** @type {Row | undefined} */
let service;
/** @type {Reply[]} */
let replies = [];
let [isAsking, isOutdated, isFlowing] = [false, false, false];

/**
 * Shows why for this Service.
 * @param {Row | undefined} row
 * @param {boolean} isAskedFor Otherwise one that works, and looks the same as before, is spared the connections.
 */
export function showWhy(row, isAskedFor) {
  if (!isAskedFor && isFlowing && JSON.stringify(row) === JSON.stringify(service)) return;
  if (!row || !service || keyOf(row) !== keyOf(service)) {
    replies = [];
    fill(byId("replies"));
    fill(byId("links"));
    fill(byId("verdict"), h("p.blank", row ? "Asking…" : "Choose a Service, to see whether traffic can flow to it."));
  }
  service = row;
  byId("asking").hidden = !row;
  const ports = [...new Set(row?.ports.map((port) => port.split("/")[0]))];
  fill(
    byId("port"),
    ports.map((port) => set(h("option", `port ${port}`), { value: port })),
  );
  byId("port").hidden = ports.length < 2;
  isOutdated = true;
  if (!isAsking) askWhy().catch(complain);
}

// Each asking makes real connections, so they go one at a time, and not too often.
async function askWhy() {
  isAsking = true;
  try {
    while (isOutdated && service) {
      isOutdated = false;
      const asked = service;
      const report = await ask("GET", `/kicksled/v1/namespaces/${asked.namespace}/services/${asked.name}/why`);
      if (service && keyOf(service) === keyOf(asked)) drawWhy(report);
      await new Promise((resume) => setTimeout(resume, 300));
    }
  } finally {
    isAsking = false;
  }
}

/** @param {{flows: boolean, verdict: string, links: Link[]}} report */
function drawWhy({ flows, verdict, links }) {
  isFlowing = flows;
  fill(byId("verdict"), h(flows ? "h3.good" : "h3.bad", verdict));
  const each = links.map(({ name, state, summary, evidence, fix }) =>
    h(
      `li.${state}`,
      set(h("span.badge", MARKS[state]), { role: "img", "aria-label": state }),
      h(
        "div",
        h("p", h("strong", name), " ", summary),
        evidence.map((fact) => h("p.hint", fact)),
        fix &&
          h(
            "div.fix",
            h("p", h("strong", "Fix: "), fix.advice),
            fix.commands.map((command) => h("code", command)),
          ),
      ),
    ),
  );
  fill(byId("links"), h("ol.chain", each));
}

export async function sendRequest() {
  if (!service) return;
  const asked = keyOf(service);
  /** @type {Reply} */
  const reply = await ask("POST", `/page/request/${asked}`, { port: inputById("port").value });
  if (!service || keyOf(service) !== asked) return;
  replies = [reply, ...replies].slice(0, MAX_REPLIES);
  const each = replies.map(({ url, backend, status, body, failure, micros }, index) =>
    h(
      index ? "div.reply.earlier" : "div.reply",
      failure
        ? h("p", h("strong.bad", "No answer"), backend && ` from ${backend}`, `: ${failure}`)
        : h("p", h("strong", backend ?? "A backend"), ` answered in ${duration(micros)}`),
      !index && [h("p.hint", url, status && ` → ${status}`), body && h("code", body.trim().slice(0, 600))],
    ),
  );
  fill(byId("replies"), each);
  document.querySelectorAll(`[data-pod="${CSS.escape(reply.backend ?? "")}"]`).forEach(glow);
}

/** @type {number | null} */
let revision = null;

/**
 * @param {number | null} chosen
 * @param {(revision: number) => void} choose
 */
export async function showChange(chosen, choose) {
  revision = chosen;
  if (chosen === null)
    return fill(byId("change"), h("p.blank", "Choose a line of the log, to see what changed and why."));
  /** @type {[{change: Line, causes: Line[]}, {steps: TraceStep[], moreSteps: number, totalMicros: number, waiting: string[]}] | Error} */
  const found = await Promise.all([
    ask("GET", `/page/changes/${chosen}`),
    ask("GET", "/kicksled/v1/trace", { of: chosen, wait: "false" }),
  ]).catch((error) => error);
  if (revision !== chosen) return;
  if (found instanceof Error) return fill(byId("change"), h("p.blank", found.message));

  const [{ change, causes }, { steps, moreSteps, totalMicros, waiting }] = found;
  /** @param {Line} line */
  const link = (line) => button(".link.roving", `to ${line.revision}`, () => choose(line.revision), told(line));
  // Events only tell of the other steps, and cause nothing.
  const effects = steps
    .slice(1)
    .filter((it) => it.change?.object.kind !== "Event")
    .map(({ depth, micros, change, moves }) => {
      const what = change
        ? link(change)
        : h(
            "div",
            moves.map((move) => h("p", h("span.writer", "proxy"), " ", move)),
          );
      const step = h("div.effect", h("small", `+${duration(micros)}`), what);
      what.style.setProperty("--depth", String(Math.min(depth - 1, 8)));
      return step;
    });
  const why = change.causes.length
    ? "Changes that are no longer in the log."
    : "Nothing in the log: a client, a timer or a start.";
  fill(
    byId("change"),
    h("h3", h("span.revision", chosen), " ", h(`span.verb.${change.verb}`, change.verb), " ", named(change.object)),
    h("p.hint", `by ${change.writer}, at ${new Date(change.time).toLocaleTimeString()}`),
    h("h4", "Caused by"),
    causes.length ? causes.map(link) : h("p.hint", why),
    change.verb === "update" && [h("h4", "What changed"), diff(change)],
    h("h4", "What it caused", effects.length > 0 && h("small", ` in ${duration(totalMicros)}`)),
    effects.length ? effects : h("p.hint", steps.length > 1 ? "Only Events." : "Nothing so far."),
    waiting.length > 0 && h("p.hint", `More may follow from ${waiting.join(", ")}.`),
    moreSteps > 0 && h("p.hint", `and ${moreSteps} more`),
    change.verb !== "update" && [
      h("h4", change.verb === "create" ? "What was created" : "What was deleted"),
      diff(change),
    ],
  );
}

/** @param {Line} line */
const told = ({ revision, writer, verb, object, summary }) =>
  [
    revision > 0 && [h("span.revision", revision), " ", h("span.writer", writer), " "],
    h(`span.verb.${verb}`, verb),
    " ",
    named(object),
    h("span.summary", summary && ` ${summary}`),
  ].flat();

/**
 * @param {"pause" | "resume" | "step"} verb
 * @param {string} [name] Without it, all.
 */
export const control = (verb, name) =>
  ask("POST", `/kicksled/v1/${verb}`, { name, alone: "true" }).then(() => complain(), complain);

/** @param {Subscriber[]} all */
export function showSubscribers(all) {
  const pipeline = ["deployment", "replicaset", "scheduler", "kubelet", "endpoints", "endpointslice", "proxy"];
  /** @param {Subscriber} it */
  const row = ({ name, canPause, isPaused, state, failure, position }) => {
    const verb = isPaused ? "resume" : "pause";
    const toggle = button(".small.roving", name, () => control(verb, name), isPaused ? "Resume" : "Pause");
    const step = isPaused && button(".small.primary.roving", `step ${name}`, () => control("step", name), "Step");
    return h(
      "div.subscriber",
      h("span.name", name),
      h(`span.chip.${state}`, isPaused && state === "idle" ? "paused" : state),
      h("span.revision", position),
      h(
        "span.actions",
        step && set(step, { "aria-label": `Step ${name}`, "aria-disabled": state !== "waiting" }),
        canPause && set(toggle, { "aria-label": `${verb} ${name}` }),
      ),
      failure && h("p.bad", failure),
    );
  };
  fill(
    byId("subscribers"),
    h("h4", "From a Deployment to a connection"),
    pipeline.flatMap((name) => all.filter((it) => it.name === name)).map(row),
    h("h4", "The others"),
    all.filter((it) => !pipeline.includes(it.name)).map(row),
  );
}

/** @param {Step?} step @param {Subscriber[]} all */
export function showPlan(step, all) {
  byId("plan").hidden = !all.some((it) => it.isPaused);
  if (!step)
    return fill(
      byId("plan"),
      h("h2", "Paused"),
      h("p", "There is no plan yet. Change something with kubectl, and the first one appears here."),
    );
  const { subscriber, subjects, causes, writes, moves, more } = step;
  const others = all.filter((it) => it.state === "waiting").length - 1;
  fill(
    byId("plan"),
    h("h2", "Next step", others > 0 && h("small", ` ${count(others, "other")} waiting`)),
    h(
      "h3",
      h("span.chip.waiting", subscriber),
      subjects.length ? [" plans for ", named(subjects[0])].flat() : " has a plan",
      subjects.length > 1 && " and others",
    ),
    causes.length > 0 && [h("h4", "Because of"), ...causes.slice(-2).map((line) => h("p", told(line)))],
    h("h4", "It will"),
    writes.map((line) =>
      h(
        "details",
        set(h("summary", told(line)), { "data-key": `${line.object.kind} ${line.object.name}` }),
        diff(line),
      ),
    ),
    moves.map((move) => h("p.mono", move)),
    more > 0 && h("p.hint", `and ${more} more`),
  );
}
