const MAX_ROWS = 10;
const [input, answer, list, template] = ["text", "answer", "labels", "row"].map((id) =>
  document.getElementById(id),
);

function makeRow({ label, value }, isGiven) {
  const row = template.content.firstElementChild.cloneNode(true);
  const [name, share, bar] = row.children;
  row.classList.toggle("given", isGiven);
  name.textContent = label;
  share.textContent = `${(100 * value).toFixed(1)}%`;
  bar.value = value;
  return row;
}

function show(message, rows = []) {
  answer.textContent = message;
  list.replaceChildren(...rows);
}

function showAnswer(model, text) {
  if (!text.trim()) return show("Type a text.");
  const prediction = model.predict(text);
  if (model.task === "score") return show(`${model.labels[0]}: ${+prediction.toPrecision(4)}`);

  const given = [prediction ?? []].flat(); // it is null, a label or an array of labels
  const probabilities = model.predictProba(text);
  const rows = model.labels
    .map((label, column) => ({ label, value: probabilities[column] }))
    .sort((a, b) => b.value - a.value)
    .slice(0, MAX_ROWS)
    .map((row) => makeRow(row, given.includes(row.label)));
  show(given.length ? given.join(", ") : "No label is sure enough.", rows);
}

function classifyAsTyped(model) {
  function update() {
    try {
      showAnswer(model, input.value);
    } catch (error) {
      show(`Cannot classify this text: ${error.message}`);
    }
  }
  input.addEventListener("input", update);
  update();
}

try {
  const { load } = await import("textblend");
  // Python's server compares only dates, so a cached model could hide an older one put back.
  classifyAsTyped(await load(fetch("model.tblend", { cache: "no-store" })));
} catch (error) {
  show(
    `${error.message.replace(/\.?$/, ".")} In this page's folder, run "npm ci" and copy a ` +
      "model to model.tblend.",
  );
}
