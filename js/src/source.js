// Getting a model file's bytes from whatever `load` was given.

/** @typedef {{ name: string, bytes: Uint8Array }} ModelFile `name` is for messages. */

export class ModelFileError extends Error {
  name = "ModelFileError";
}

/**
 * A value's type. Unlike `instanceof`, it recognises a value from another frame.
 * @param {unknown} value
 */
export const typeOf = (value) =>
  typeof value === "object" && value
    ? Object.prototype.toString.call(value).slice("[object ".length, -1)
    : value === null
      ? "null"
      : typeof value;

/**
 * @param {any} source
 * @returns {Promise<ModelFile>}
 */
export async function readSource(source) {
  const name = "the model";
  if (ArrayBuffer.isView(source)) {
    return { name, bytes: new Uint8Array(source.buffer, source.byteOffset, source.byteLength) };
  }
  switch (typeOf(source)) {
    case "ArrayBuffer":
    case "SharedArrayBuffer":
      return { name, bytes: new Uint8Array(source) };
    case "Blob":
    case "File":
      return readAs(source.name || name, async () => new Uint8Array(await source.arrayBuffer()));
    case "Response":
      return readAs(shorten(source.url) || name, () => bodyOf(source));
    case "string":
    case "URL":
      // Unless it must ask the server, a browser may go on using a model that has been replaced.
      return readAs(shorten(source), async () => bodyOf(await fetch(source, { cache: "no-cache" })));
  }
  throw new TypeError(`Expected a model's bytes, URL, Blob or Response, not ${typeOf(source)}.`);
}

/**
 * @param {string} name
 * @param {() => Promise<Uint8Array>} read
 * @returns {Promise<ModelFile>}
 */
export async function readAs(name, read) {
  try {
    return { name, bytes: await read() };
  } catch (cause) {
    const reason = cause instanceof Error ? cause.message : String(cause);
    throw new ModelFileError(`Cannot read ${name}: ${reason.replace(/\.$/, "")}.`, { cause });
  }
}

/** @param {Response} response */
async function bodyOf(response) {
  if (!response.ok) throw new Error(`the server answered with status ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}

/**
 * Leaves out the query, which may hold a secret, and the bulk of a data URL.
 * @param {string | URL} url
 */
const shorten = (url) => String(url).split("?")[0].slice(0, 200);
