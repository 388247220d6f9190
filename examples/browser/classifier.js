// Text to probabilities and an answer, from a folder that `textblend export` wrote.
import { Tokenizer } from "./node_modules/@huggingface/tokenizers/dist/tokenizers.min.mjs";
import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.bundle.min.mjs";

ort.env.wasm.numThreads = 1; // more would need cross-origin isolation, and gain nothing here

async function download(url) {
  // From the browser's cache, a file could be an earlier export's, and not fit the other files.
  const response = await fetch(url, { cache: "no-store" });
  if (!response.ok) throw new Error(`${url} gave status ${response.status}`);
  return response;
}

const json = async (url) => (await download(url)).json();
const row = (values) =>
  new ort.Tensor("int64", BigInt64Array.from(values, BigInt), [1, values.length]);

/**
 * Returns an async function from a text to `{ task, ranked, given }`.
 *
 * `ranked` has a `{ label, value }` for every label, most probable first; a score model has one.
 * `given` has the labels that the model predicts, and is empty where it abstains.
 */
export async function loadClassifier(folder) {
  const [graph, spec, labels, { task, thresholds }] = await Promise.all([
    download(`${folder}/model.onnx`).then((response) => response.arrayBuffer()),
    ...["tokenizer", "labels", "decision"].map((name) => json(`${folder}/${name}.json`)),
  ]);
  const tokenizer = new Tokenizer(spec, {});
  const session = await ort.InferenceSession.create(graph);

  return async (text) => {
    const { ids, attention_mask } = tokenizer.encode(text);
    const feed = { input_ids: row(ids), attention_mask: row(attention_mask) };
    const { probabilities } = await session.run(feed);
    const ranked = labels
      .map((label, column) => ({ label, column, value: probabilities.data[column] }))
      .sort((a, b) => b.value - a.value);
    const given = (task === "multi" ? ranked : ranked.slice(0, 1)).filter(
      ({ column, value }) => task === "score" || value >= thresholds[column],
    );
    return { task, ranked, given };
  };
}
