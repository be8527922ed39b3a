// Making elements. Strings become text nodes, so nothing from a program is ever read as HTML.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children);
  return made;
}

/** @param {string} selector */
export function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @type {Map<string, string>} */
const problems = new Map();

/**
 * Shows it over the picture, until its source has another or none.
 * @param {"build" | "frame" | "control" | "link"} source
 * @param {unknown} [problem]
 */
export function setProblem(source, problem) {
  if (problem) problems.set(source, String(problem));
  else if (!problems.delete(source)) return;
  find("#problem").textContent = [...problems.values()].join("\n\n");
  find("#problem").hidden = !problems.size;
}

/** @param {Blob} blob @param {string} name */
export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
