// Checks that the installed npm package predicts as recorded for the stored models.
// Copy it into a project that has the package, and run: node check_package.mjs tests/runtime
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { load } from "textblend";

const folder = process.argv[2];
const names = readdirSync(folder).filter((name) => /^format.*\.tblend$/.test(name));
assert(names.length, `${folder} has no stored models`);
for (const name of names) {
  const model = await load(join(folder, name));
  const recorded = JSON.parse(readFileSync(join(folder, name.replace(/tblend$/, "json")), "utf8"));
  const { texts = Object.keys(recorded), outputs = Object.values(recorded) } = recorded;
  texts.forEach((text, row) => {
    const found = model.task === "score" ? [model.predict(text)] : model.predictProba(text);
    const isClose = outputs[row].every((value, column) => Math.abs(found[column] - value) <= 1e-5);
    assert(isClose, `${name} gives ${found} for "${text}", not ${outputs[row]}`);
  });
}
console.log(`${names.length} stored models predict as recorded`);
