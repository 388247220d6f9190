// One model in its own instance of the C library, whose memory is collected along with it.
import base64 from "../dist/wasm.js";
import { ModelFileError } from "./source.js";
import { readUtf8, writeUtf8 } from "./utf8.js";

/** @typedef {Record<string, (...parameters: number[]) => number>} Functions See textblend.h. */

const TASKS = /** @type {const} */ (["single", "multi", "score"]);
const MIN_TEXT_BYTES = 2 ** 16;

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
    this.cell = address(c.malloc(4)); // for a result that C returns through a pointer
    this.model = this.#openModel(file);
    this.task = TASKS[c.tb_model_task(this.model)];
    this.abstains = Boolean(c.tb_abstains(this.model));
    this.nLabels = c.tb_n_labels(this.model);
    this.predictor = address(c.tb_predictor_new(this.model));
    this.resultsAt = address(c.malloc(4 * this.nLabels));
    this.textAt = address(c.malloc(MIN_TEXT_BYTES));
    // Growing the memory empties these views. Only #makeRoom does that, and it renews them.
    this.text = new Uint8Array(this.memory.buffer, this.textAt, MIN_TEXT_BYTES);
    this.outputs = new Float32Array(this.memory.buffer, this.resultsAt, this.nLabels);
    this.indices = new Int32Array(this.memory.buffer, this.resultsAt, this.nLabels);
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
    return this.outputs;
  }

  /**
   * Leaves the predicted labels in `indices`, and returns how many there are.
   * @param {string} text
   */
  predictIndices(text) {
    const size = this.#write(text);
    return this.c.tb_predict(this.predictor, this.textAt, size, this.resultsAt, this.nLabels);
  }

  /** @param {import("./source.js").ModelFile} file */
  #openModel({ name, bytes }) {
    // A larger size would be taken modulo 2 ** 32.
    const at = address(bytes.length < 2 ** 32 ? this.c.malloc(bytes.length) : 0);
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
    // A UTF-16 unit takes three bytes at most. Pages that are never written take no memory.
    if (3 * text.length > this.text.length) this.#makeRoom(3 * text.length);
    return writeUtf8(text, this.text);
  }

  /** @param {number} size */
  #makeRoom(size) {
    const at = address(size < 2 ** 32 ? this.c.malloc(size) : 0);
    this.c.free(this.textAt);
    this.textAt = at;
    this.text = new Uint8Array(this.memory.buffer, at, size);
    this.outputs = new Float32Array(this.memory.buffer, this.resultsAt, this.nLabels);
    this.indices = new Int32Array(this.memory.buffer, this.resultsAt, this.nLabels);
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
