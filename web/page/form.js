// A form for a compute entry's arguments, and its result.

import { element, save } from "./dom.js";
import { literalText, parseLiteral, sampleText } from "./literals.js";

/** @import { Signature, Type } from "../runtime/wyn.js" */

/** Of each array, by the deepest nesting in the result. */
const MOST_SHOWN = [200, 200, 24, 8];

/** @type {Map<string, string>} What the user has put in each field. It outlasts a reload. */
const typed = new Map();

/** @param {{ run(entry: string, args: any): Promise<any> }} program @param {Signature} entry @param {Type} result */
export function formFor(program, entry, result) {
  const fields = entry.parameters.map(({ name, type, layout }) => {
    const key = `${location.hash} ${entry.name} ${name} ${type}`;
    const value = typed.get(key) ?? sampleText(layout);
    const field = element("textarea", { value, rows: 1, spellcheck: false });
    field.dataset.parameter = name;
    field.oninput = () => typed.set(key, field.value);
    return field;
  });
  const labels = entry.parameters.map(({ name, type }, i) =>
    element("label", {}, element("code", {}, `${name}: ${type}`), fields[i]),
  );
  const button = element("button", {}, "Run");
  const hint = element("span", { className: "hint" });
  const shown = element("pre", { role: "status" });
  const heading = element("h2", {}, `${entry.name} → ${entry.resultType}`);
  const doc = element("p", { hidden: !entry.doc }, entry.doc);
  const form = element(
    "form",
    {},
    heading,
    doc,
    ...labels,
    element("div", {}, button, " ", hint),
    shown,
  );
  // Not `name`, which would hide a member of the document or the form, such as `body` or `append`.
  form.dataset.entry = entry.name;

  const run = async () => {
    const args = Object.fromEntries(
      entry.parameters.map(({ name }, i) => [name, parseLiteral(fields[i].value, name)]),
    );
    const start = performance.now();
    const value = await program.run(entry.name, args);
    const took = `${(performance.now() - start).toFixed(1)} ms `;
    const json = () =>
      new Blob([literalText(value, result, { asJson: true })], { type: "application/json" });
    const onclick = () => save(json(), `${entry.name}.json`);
    hint.replaceChildren(took, element("button", { type: "button", onclick }, "Save as JSON"));
    return literalText(value, result, { most: MOST_SHOWN[deepestRank(result)] ?? 4 });
  };
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    button.disabled = true;
    shown.className = shown.textContent = hint.textContent = "";
    try {
      shown.textContent = await run();
    } catch (error) {
      shown.className = "failed";
      shown.textContent = String(error);
    }
    button.disabled = false;
  });
  return form;
}

/** @param {Type} type @returns {number} */
function deepestRank(type) {
  return "members" in type
    ? Math.max(0, ...Object.values(type.members).map(deepestRank))
    : type.shape.length;
}
