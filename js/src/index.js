// The package as browsers and bundlers import it.
import { openModel } from "./model.js";
import { readSource } from "./source.js";

export { ModelFileError } from "./source.js";

/** @type {typeof import("textblend").load} */
export const load = async (source) => openModel(await readSource(await source));
