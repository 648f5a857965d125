const [form, select, input, button, output] = ["form", "select", "input", "button", "#answer"].map((name) =>
  document.querySelector(name),
);

// Strings become text nodes, so nothing from the data or the model is ever read as markup.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function describe(answer) {
  const parts = answer.notices.map((notice) => element("p", "notice", notice));
  if (answer.no_answer) {
    parts.push(element("h2", "", "No answer"), element("p", "", answer.no_answer));
  } else if (answer.text) {
    parts.push(element("h2", "", "Answer"), element("pre", "", answer.text));
  } else {
    const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", String(cell ?? "NULL"))));
    const count = `${answer.truncated ? "The first " : ""}${answer.rows.length} row${answer.rows.length === 1 ? "" : "s"}`;
    parts.push(
      element("h2", "", "Answer"),
      element("table", "", row("th", answer.columns), ...answer.rows.map((cells) => row("td", cells))),
      element("p", "note", `${count}, from version ${answer.version}`),
      element("h2", "", "Query"),
      element("pre", "query", answer.query),
    );
  }
  const steps = answer.steps.flatMap((step) => [element("pre", "", step.query), element("pre", "result", step.result)]);
  return steps.length ? [...parts, element("details", "", element("summary", "", "Steps"), ...steps)] : parts;
}

// Large integers would lose digits as JavaScript numbers.
const exactly = (_, value, { source } = {}) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && source ? source : value;

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  button.disabled = true;
  output.replaceChildren(element("p", "note", "Working..."));
  try {
    const body = JSON.stringify({ model: select.value, messages: [{ role: "user", content: input.value }] });
    const headers = { "Content-Type": "application/json" };
    const response = await fetch("v1/chat/completions", { method: "POST", headers, body });
    const reply = JSON.parse(await response.text(), exactly);
    output.replaceChildren(...(reply.error ? [element("p", "notice", reply.error.message)] : describe(reply.practicum)));
  } catch {
    output.replaceChildren(element("p", "notice", "The server did not answer. Is `practicum serve` still running?"));
  }
  button.disabled = false;
});

fetch("v1/models")
  .then((response) => response.json())
  .then(({ data }) => {
    select.append(...data.map(({ id }) => new Option(id.split("/").pop(), id)));
    select.hidden = data.length < 2;
  });
