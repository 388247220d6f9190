// The package as Node imports it, which also reads paths and file URLs.
import { readFile } from "node:fs/promises";

import { openModel } from "./model.js";
import { readAs, readSource } from "./source.js";

export { ModelFileError } from "./source.js";

/** @param {unknown} source */
function read(source) {
  if (typeof source !== "string" && !(source instanceof URL)) return readSource(source);
  const name = String(source);
  if (/^(https?|data|blob):/i.test(name)) return readSource(source);
  return readAs(name, () => readFile(/^file:/i.test(name) ? new URL(name) : source));
}

/** @type {typeof import("textblend").load} */
export const load = async (source) => openModel(await read(await source));
