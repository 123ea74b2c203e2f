// The log, newest first, with a mark where each subscriber has come to; and one change's fields.

import { button, count, h, set } from "./dom.js";

/** @import {Line, Name, Subscriber} from "./api.js" */

/** A mark names this many, and counts the rest. */
const MAX_NAMED = 4;
/** Those that a class is most likely to be following. */
const FIRST = ["proxy", "endpointslice", "kubelet", "scheduler"];

/** @param {Name} object */
export const named = ({ kind, namespace, name }) => [
  h("span.kind", kind),
  " ",
  h("strong", namespace && namespace !== "default" ? `${namespace}/${name}` : name),
];

/** @param {Line} line */
export const cells = ({ revision, writer, verb, object, summary }) => [
  h("span.revision", revision),
  h("span.writer", writer),
  h(`span.verb.${verb}`, verb),
  h("span.what", named(object), h("span.summary", summary && ` ${summary}`)),
];

/**
 * @param {Line[]} lines
 * @param {Subscriber[]} subscribers Those to mark.
 * @param {number} newest
 * @param {number | null} chosen
 * @param {(revision: number) => void} choose
 */
export function draw(lines, subscribers, newest, chosen, choose) {
  const causes = lines.find((line) => line.revision === chosen)?.causes ?? [];
  const positions = [...new Set(subscribers.map((it) => it.position))].sort((a, b) => b - a);
  /** @param {number} revision */
  const marksDownTo = (revision) =>
    positions.splice(0, positions.filter((position) => position >= revision).length).map((position) =>
      mark(
        subscribers.filter((it) => it.position === position),
        position,
        newest,
      ),
    );
  const rows = lines.flatMap((line) => {
    const { revision } = line;
    const tie = causes.includes(revision) ? "cause" : chosen !== null && line.causes.includes(chosen) && "effect";
    const classes = line.object.kind === "Event" ? ".line.event.roving" : ".line.roving";
    const row = button(classes, `#${revision}`, () => choose(revision), cells(line), tie && h("span.tie", tie));
    return [...marksDownTo(revision), set(row, { "aria-current": revision === chosen, "data-glow": `#${revision}` })];
  });
  return [rows, marksDownTo(0), !lines.length && h("p.blank", "No change matches.")];
}

/** @param {Subscriber[]} here @param {number} position @param {number} newest */
function mark(here, position, newest) {
  /** @param {Subscriber} it */
  const rank = (it) => (it.state === "idle" ? (FIRST.includes(it.name) ? FIRST.indexOf(it.name) : FIRST.length) : -1);
  const shown = here.toSorted((a, b) => rank(a) - rank(b)).slice(0, MAX_NAMED);
  const others = here.length - shown.length;
  const chips = shown.map(({ name, state }) => h(`span.chip.${state}`, name, state === "failing" && " (failing)"));
  const where = position >= newest ? "up to date" : `at ${position}, ${count(newest - position, "change")} behind`;
  return h(
    position >= newest ? "div.mark" : "div.mark.behind",
    chips,
    h("small", others > 0 && `and ${others} more: `, where),
  );
}

/** @param {Line} line */
export function diff({ fields = [], moreFields }) {
  const rows = fields.map(({ path, before, after }) =>
    h("div.field", h("span.path", path), before !== null && h("del", before), after !== null && h("ins", after)),
  );
  return h("div.diff", rows, Boolean(moreFields) && h("p.hint", `and ${moreFields} more`));
}
