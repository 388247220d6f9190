// Node's side of javascript.py. Each line of input names a measurement, and gets a line of JSON.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

import { load } from "textblend";

const secondsSince = (start) => (performance.now() - start) / 1000;
const [path, textsPath] = process.argv.slice(2);
const beforeLoading = performance.now();
const model = await load(path);
const loadSeconds = secondsSince(beforeLoading);
const json = readFileSync(textsPath, "utf8");

function freshInputs(batchSize) {
  const texts = JSON.parse(json);
  if (!batchSize) return texts;
  const length = Math.ceil(texts.length / batchSize);
  return Array.from({ length }, (_, n) => texts.slice(n * batchSize, (n + 1) * batchSize));
}

const measurements = {
  loadSeconds: () => loadSeconds,
  probabilities: (n) => model.predictProba(freshInputs(n)[0]).map((row) => [...row]),
  seconds(method, batchSize) {
    const inputs = freshInputs(batchSize);
    const start = performance.now();
    for (const input of inputs) globalThis.lastAnswer = model[method](input);
    return secondsSince(start);
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...parameters] = JSON.parse(line);
  console.log(JSON.stringify(measurements[name](...parameters)));
}
