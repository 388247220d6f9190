// The model that `load` gives: it checks the texts, and shapes the core's results by task.
import { Core } from "./core.js";
import { typeOf } from "./source.js";

/** @typedef {import("textblend").Label} Label */

/** @type {Record<Core["task"], (core: Core, text: string, labels: readonly Label[]) => unknown>} */
const PREDICT = {
  single: (core, text, labels) =>
    core.predictIndices(text) ? labels[core.views.indices[0]] : null,
  multi(core, text, labels) {
    const given = [];
    const n = core.predictIndices(text);
    for (let i = 0; i < n; i++) given.push(labels[core.views.indices[i]]);
    return given;
  },
  score: (core, text) => core.predictOutputs(text)[0],
};

/**
 * @param {unknown} texts
 * @returns {asserts texts is string[]}
 */
function checkTexts(texts) {
  if (!Array.isArray(texts)) {
    throw new TypeError(`Expected a string or an array of strings, not ${typeOf(texts)}.`);
  }
  const position = texts.findIndex((text) => typeof text !== "string");
  if (position < 0) return;
  throw new TypeError(
    `The text at position ${position} is ${typeOf(texts[position])}, not a string. ` +
      'Pass "" for a missing text.',
  );
}

/**
 * @param {Core} core
 * @param {string[]} texts
 */
function probabilitiesOf(core, texts) {
  const n = core.nLabels;
  const { buffer } = core.predictAllOutputs(texts); // one is far quicker to make than many
  return texts.map((_, row) => new Float32Array(buffer, 4 * n * row, n));
}

/** @param {import("./source.js").ModelFile} file */
export const openModel = async (file) => modelOf(await Core.open(file));

/**
 * It is a frozen object of closures, so that its methods can be passed around or called through a
 * framework's proxy.
 * @param {Core | null} core
 */
function modelOf(core) {
  function open() {
    if (!core) throw new Error("This model has been freed. Load it again.");
    return core;
  }
  const { task, abstains } = open();
  const labels = Object.freeze(open().labels());
  const predictOne = PREDICT[task];

  const model = {
    task,
    labels,
    thresholds: task === "multi" ? Object.freeze(open().thresholds()) : null,
    abstains,
    /** @param {unknown} texts */
    predict(texts) {
      const core = open();
      if (typeof texts === "string") return predictOne(core, texts, labels);
      checkTexts(texts);
      return texts.map((text) => predictOne(core, text, labels));
    },
    /** @param {unknown} texts */
    predictProba(texts) {
      if (task === "score") {
        throw new TypeError("This model gives a score, not probabilities. Use predict.");
      }
      if (typeof texts === "string") return open().predictOutputs(texts).slice();
      checkTexts(texts);
      return probabilitiesOf(open(), texts);
    },
    free() {
      core = null;
    },
  };
  return /** @type {import("textblend").Model} */ (Object.freeze(model));
}
