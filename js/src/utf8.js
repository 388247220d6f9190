// Strings to and from the C library's UTF-8.
const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/**
 * Keeps a lone surrogate, which TextDecoder alone would replace.
 * @param {Uint8Array} bytes
 */
export function readUtf8(bytes) {
  let [text, start] = ["", 0];
  for (let i = 0; i < bytes.length; i++) {
    if (bytes[i] !== 0xed || bytes[i + 1] < 0xa0) continue;
    const surrogate = 0xd000 | ((bytes[i + 1] & 0x3f) << 6) | (bytes[i + 2] & 0x3f);
    text += decoder.decode(bytes.subarray(start, i)) + String.fromCharCode(surrogate);
    start = i + 3;
  }
  return text + decoder.decode(bytes.subarray(start));
}

/**
 * Writes a text to `bytes`, which has three for each of its units, and returns how many it wrote.
 * @param {string} text
 * @param {Uint8Array} bytes
 */
export function writeUtf8(text, bytes) {
  const { written } = encoder.encodeInto(text, bytes);
  return written === text.length || text.isWellFormed() ? written : writeByHand(text, bytes);
}

/**
 * Keeps a lone surrogate, as Python does. TextEncoder writes U+FFFD, which a model may have learnt.
 * @param {string} text
 * @param {Uint8Array} bytes
 */
function writeByHand(text, bytes) {
  let size = 0;
  for (let i = 0; i < text.length; i++) {
    const code = /** @type {number} */ (text.codePointAt(i));
    if (code < 0x80) {
      bytes[size++] = code;
      continue;
    }
    if (code < 0x800) {
      bytes[size++] = 0xc0 | (code >> 6);
    } else {
      if (code < 0x10000) {
        bytes[size++] = 0xe0 | (code >> 12);
      } else {
        bytes[size++] = 0xf0 | (code >> 18);
        bytes[size++] = 0x80 | ((code >> 12) & 0x3f);
        i++;
      }
      bytes[size++] = 0x80 | ((code >> 6) & 0x3f);
    }
    bytes[size++] = 0x80 | (code & 0x3f);
  }
  return size;
}
