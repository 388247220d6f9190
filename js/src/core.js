// One model in its own instance of the C library, whose memory is collected along with it.
import base64 from "../dist/wasm.js";
import { ModelFileError } from "./source.js";
import { readUtf8, writeUtf8 } from "./utf8.js";

/** @typedef {Record<string, (...parameters: number[]) => number>} Functions See textblend.h. */

const TASKS = /** @type {const} */ (["single", "multi", "score"]);
const GROUP = 16; // texts whose probabilities are worked out together, each in a slot of the buffer
const SLOT_BYTES = 6000;
const MIN_TEXT_BYTES = GROUP * SLOT_BYTES;
const BYTES_PER_UNIT = 3; // the most that a unit of UTF-16 takes in UTF-8

/** @type {Promise<WebAssembly.Module> | undefined} */
let compiled;

function compile() {
  const characters = atob(base64);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return WebAssembly.compile(bytes);
}

/**
 * WebAssembly returns an address above 2 GB as a negative number.
 * @param {number} result
 */
function address(result) {
  if (!result) throw new RangeError("textblend is out of WebAssembly memory.");
  return result >>> 0;
}

export class Core {
  /** @param {import("./source.js").ModelFile} file */
  static async open(file) {
    return new Core(await WebAssembly.instantiate(await (compiled ??= compile())), file);
  }

  /**
   * @param {WebAssembly.Instance} instance
   * @param {import("./source.js").ModelFile} file
   */
  constructor({ exports }, file) {
    const c = (this.c = /** @type {Functions} */ (exports));
    this.memory = /** @type {WebAssembly.Memory} */ (exports.memory);
    c._initialize();
    this.cell = this.#allocate(4); // for a result that C returns through a pointer
    this.model = this.#openModel(file);
    this.task = TASKS[c.tb_model_task(this.model)];
    this.abstains = Boolean(c.tb_abstains(this.model));
    this.nLabels = c.tb_n_labels(this.model);
    this.predictor = address(c.tb_predictor_new(this.model));
    this.resultsAt = this.#allocate(4 * GROUP * this.nLabels);
    this.listsAt = this.#allocate(2 * 4 * GROUP);
    this.textAt = this.#allocate(MIN_TEXT_BYTES);
    this.views = this.#makeViews(MIN_TEXT_BYTES);
  }

  /** @returns {import("textblend").Label[]} */
  labels() {
    const names = Array.from({ length: this.nLabels }, (_, index) =>
      this.#decode(address(this.c.tb_label(this.model, index, this.cell)), this.#readCell()),
    );
    if (!this.c.tb_labels_are_integers(this.model)) return names;
    const numbers = names.map(Number);
    return numbers.every(Number.isSafeInteger) ? numbers : names.map(BigInt);
  }

  thresholds() {
    return Array.from({ length: this.nLabels }, (_, i) => this.c.tb_threshold(this.model, i));
  }

  /**
   * The probabilities or the score, in a view that the next call overwrites.
   * @param {string} text
   */
  predictOutputs(text) {
    const size = this.#write(text);
    this.c.tb_predict_proba(this.predictor, this.textAt, size, this.resultsAt);
    return this.views.outputs;
  }

  /**
   * The probabilities of all the texts, one row after another.
   * @param {string[]} texts
   */
  predictAllOutputs(texts) {
    const all = new Float32Array(texts.length * this.nLabels);
    for (let done = 0; done < texts.length; ) {
      const { slots, sizes, groupOutputs } = this.views;
      let n = 0;
      for (; n < GROUP && done + n < texts.length; n++) {
        if (BYTES_PER_UNIT * texts[done + n].length > SLOT_BYTES) break;
        sizes[n] = writeUtf8(texts[done + n], slots[n]);
      }
      if (n) {
        const sizesAt = sizes.byteOffset;
        this.c.tb_predict_proba_many(this.predictor, this.listsAt, sizesAt, n, this.resultsAt);
        all.set(groupOutputs.subarray(0, n * this.nLabels), done * this.nLabels);
      } else {
        all.set(this.predictOutputs(texts[done]), done * this.nLabels);
      }
      done += n || 1;
    }
    return all;
  }

  /**
   * Leaves the predicted labels in `views.indices`, and returns how many there are.
   * @param {string} text
   */
  predictIndices(text) {
    const size = this.#write(text);
    return this.c.tb_predict(this.predictor, this.textAt, size, this.resultsAt, this.nLabels);
  }

  /** @param {import("./source.js").ModelFile} file */
  #openModel({ name, bytes }) {
    const at = this.#allocate(bytes.length);
    new Uint8Array(this.memory.buffer, at, bytes.length).set(bytes);
    const model = this.c.tb_open(at, bytes.length, this.cell);
    this.c.free(at);
    if (model) return model;
    const reasonAt = this.#readCell();
    const size = new Uint8Array(this.memory.buffer, reasonAt).indexOf(0);
    throw new ModelFileError(`Cannot open ${name}: ${this.#decode(reasonAt, size)}.`);
  }

  /** @param {string} text */
  #write(text) {
    const size = BYTES_PER_UNIT * text.length; // pages that are never written take no memory
    if (size > this.views.text.length) {
      const at = this.#allocate(size);
      this.c.free(this.textAt);
      this.textAt = at;
      this.views = this.#makeViews(size);
    }
    return writeUtf8(text, this.views.text);
  }

  /**
   * Growing the memory empties every view of it, so they are made again after each allocation.
   * @param {number} textBytes
   */
  #makeViews(textBytes) {
    const { buffer } = this.memory;
    const starts = Array.from({ length: GROUP }, (_, n) => this.textAt + n * SLOT_BYTES);
    new Uint32Array(buffer, this.listsAt, GROUP).set(starts);
    return {
      text: new Uint8Array(buffer, this.textAt, textBytes),
      slots: starts.map((start) => new Uint8Array(buffer, start, SLOT_BYTES)),
      sizes: new Int32Array(buffer, this.listsAt + 4 * GROUP, GROUP),
      outputs: new Float32Array(buffer, this.resultsAt, this.nLabels),
      groupOutputs: new Float32Array(buffer, this.resultsAt, GROUP * this.nLabels),
      indices: new Int32Array(buffer, this.resultsAt, this.nLabels),
    };
  }

  /** @param {number} size */
  #allocate(size) {
    return address(size < 2 ** 32 ? this.c.malloc(size) : 0); // a larger size would wrap
  }

  #readCell() {
    return new Uint32Array(this.memory.buffer, this.cell, 1)[0];
  }

  /**
   * @param {number} at
   * @param {number} size
   */
  #decode(at, size) {
    return readUtf8(new Uint8Array(this.memory.buffer, at, size));
  }
}
