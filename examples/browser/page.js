const MAX_ROWS = 10;
const MAX_CHARACTERS = 100_000; // a longer text would freeze the page for seconds
const [input, answer, list, template] = ["text", "answer", "labels", "row"].map((id) =>
  document.getElementById(id),
);

function showRow({ label, value }, isGiven) {
  const row = template.content.firstElementChild.cloneNode(true);
  const [name, share, bar] = row.children;
  row.classList.toggle("given", isGiven);
  name.textContent = label;
  share.textContent = `${(100 * value).toFixed(1)}%`;
  bar.value = value;
  return row;
}

function show({ task, ranked, given }) {
  if (task === "score") {
    answer.textContent = `${ranked[0].label}: ${Number(ranked[0].value.toPrecision(4))}`;
    return;
  }
  answer.textContent = given.map(({ label }) => label).join(", ") || "No label is sure enough.";
  list.replaceChildren(...ranked.slice(0, MAX_ROWS).map((r) => showRow(r, given.includes(r))));
}

function showMessage(message) {
  answer.textContent = message;
  list.replaceChildren();
}

async function showAnswerTo(text, classify) {
  if (!text.trim()) return showMessage("Type a text.");
  const length = [...text].length;
  if (length > MAX_CHARACTERS) {
    const [found, most] = [length, MAX_CHARACTERS].map((n) => n.toLocaleString("en"));
    return showMessage(`This text has ${found} characters, and this page takes up to ${most}.`);
  }
  show(await classify(text));
}

// One text runs at a time, and those typed meanwhile are skipped for the latest.
function classifyAsTyped(classify) {
  let shown;
  let isBusy = false;
  async function update() {
    if (isBusy) return;
    isBusy = true;
    while (shown !== input.value) {
      shown = input.value;
      try {
        await showAnswerTo(shown, classify);
      } catch (error) {
        showMessage(`Cannot classify this text: ${error.message}`);
      }
    }
    isBusy = false;
  }
  input.addEventListener("input", update);
  update();
}

try {
  const { loadClassifier } = await import("./classifier.js");
  classifyAsTyped(await loadClassifier("model"));
} catch (error) {
  showMessage(
    `Cannot start: ${error.message}. In this page's folder, run "npm ci" and ` +
      '"textblend export MODEL -o model".',
  );
}
