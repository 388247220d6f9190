// Code that a user might write. It is type-checked, not run.
import { load, ModelFileError, type Label, type Model } from "textblend";

const model: Model = await load(fetch("tickets.tblend"));
const row: Float32Array = model.predictProba("one");
const rows: Float32Array[] = model.predictProba(["one", "two"]);
const unnarrowed: unknown[] = model.predict(["one", "two"]);

if (model.task === "single") {
  const labels: (Label | null)[] = model.predict(["one", "two"]);
  // @ts-expect-error: it may abstain
  const label: Label = model.predict("one");
} else if (model.task === "multi") {
  const labels: Label[] = model.predict("one");
  const threshold: number = model.thresholds[0];
} else {
  const score: number = model.predict("one");
}

// @ts-expect-error: a text is a string
model.predict(7);
model.free();

await load(new Uint8Array()).catch((error) => error instanceof ModelFileError && error.message);
