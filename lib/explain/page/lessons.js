// The lessons. One is played whole, on a cluster of its own, and then shown an act at a time.

import { ask, complain } from "./api.js";
import { button, byId, fill, h, set } from "./dom.js";
import { cells } from "./log.js";
import { draw } from "./picture.js";

/** @import {Line, Picture} from "./api.js" */
/**
 * @typedef {{name: string, title: string, story: string, cause: string, mistake: string, setting: string,
 *   guarantee: string, moral: string}} Lesson
 */
/** @typedef {{answer: string, evidence: string, isRight: boolean}} Observed */
/**
 * @typedef {{narration: string, commands: [string, string?][], lines: Line[], picture: Picture,
 *   observations: {question: string, real: Observed, faulty: Observed}[]}} Scene
 */

/** @type {Lesson[]} */
let all = [];
/** @type {Lesson} */
let lesson;
/** @type {Scene[]} */
let scenes = [];
/** The story is 0, and the acts count from 1. */
let act = 0;
let isPlaying = false;

export async function open() {
  if (all.length) return;
  all = await ask("GET", "/page/lessons");
  choose(all[0]);
}

/** @param {Lesson} chosen */
function choose(chosen) {
  [lesson, scenes] = [chosen, []];
  const entries = all.map((it) =>
    set(
      button(".entry.roving", it.name, () => choose(it), h("strong", it.title), h("small", it.name)),
      { "aria-current": it === chosen },
    ),
  );
  fill(byId("contents"), h("h2", "Five failures from Kubernetes’ history"), entries);
  turnTo(0);
}

/** @param {number} by */
export async function turn(by) {
  if (isPlaying || !lesson) return;
  if (act > 0 || by < 0) return turnTo(Math.max(0, Math.min(scenes.length, act + by)));
  const playing = lesson;
  isPlaying = true;
  turnTo(0);
  try {
    const performance = await ask("POST", `/page/lessons/${playing.name}`);
    if (lesson === playing) [scenes, act] = [performance.scenes, 1];
    complain();
  } finally {
    isPlaying = false;
    turnTo(act);
  }
}

/** @param {number} number */
function turnTo(number) {
  act = number;
  const [scene, isLast] = [scenes[act - 1], act > 0 && act === scenes.length];
  const go = (/** @type {number} */ by) => () => turn(by).catch(complain);
  const onward = isLast
    ? button("", "onward", () => turnTo(0), "Start again")
    : button(
        ".primary",
        "onward",
        go(1),
        act ? "Next " : isPlaying ? "Playing… " : "Play it on a live cluster ",
        h("kbd", "→"),
      );
  fill(
    byId("lesson"),
    h(
      "div.title",
      h("h2", lesson.title),
      act > 0 && [h("span.hint", `${act} of ${scenes.length}`), button("", "back", go(-1), h("kbd", "←"), " Back")],
      onward,
    ),
    scene ? played(scene) : story(),
    isLast && h("section.moral", h("h4", `The guarantee: ${lesson.guarantee}`), h("p", lesson.moral)),
  );
}

const story = () =>
  h(
    "div.story",
    h("h4", "What users saw"),
    h("p", lesson.story),
    h("h4", "Why, upstream"),
    h("p", lesson.cause),
    h("h4", "What you will see"),
    h("p", lesson.setting),
    h("h4", "The faulty part"),
    h("p", `It is ${lesson.mistake}.`),
  );

/** @param {Scene} scene */
function played({ narration, commands, lines, picture, observations }) {
  /** @param {Observed} observed */
  const cell = ({ answer, evidence, isRight }) =>
    h(
      isRight ? "td" : "td.wrong",
      h(isRight ? "strong.good" : "strong.bad", isRight ? "✓ " : "✗ ", answer),
      h("small", evidence),
    );
  const heads = [
    h("td"),
    h("th", "kicksled", h("small", "the live cluster")),
    h("th.faulty", "Faulty on purpose", h("small", lesson.mistake)),
  ];
  const rows = observations.map(({ question, real, faulty }) => h("tr", h("th", question), cell(real), cell(faulty)));
  const typed = commands.map(([command, manifest]) =>
    manifest ? h("details", h("summary.mono", command), h("code", manifest)) : h("p.mono.bare", command),
  );
  return [
    h("p.narration", narration),
    h("div.typed", typed),
    h("table", h("thead", h("tr", heads)), h("tbody", rows)),
    h("div.drawn", draw(picture)),
    h("h4", "What the log says"),
    h(
      "div",
      lines.map((line) => h("div.line", cells(line))),
    ),
  ];
}
