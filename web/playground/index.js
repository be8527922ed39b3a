// The playground: an editor, and beside it the running program or what it compiles to.

import { CompileError, Compiler } from "../compiler/index.js";
import { element, find, setProblem } from "../page/dom.js";
import { Editor } from "./editor.js";
import { Stage } from "./stage.js";
import { keep, linkTo, readLink, recall } from "./storage.js";

/** Before an error shows, as a half-typed word is one. Compiling starts at once. */
const PAUSE_MILLISECONDS = 120;
const FIRST = "tutorial/picture.wyn";
const SHARED = "shared.wyn";

/** @type {{ keywords: string[], files: Record<string, string> }} */
const { keywords, files } = await (await fetch("examples/index.json")).json();
const menu = /** @type {HTMLSelectElement} */ (find("#examples"));
const compiler = new Compiler();
const stage = new Stage(compiler);
/** @type {Editor} */
const editor = new Editor(find("#editor"), keywords, {
  edited,
  run,
  describe: (offset) => compiler.ask("hover", path, editor.text, offset),
});

let path = FIRST;
let view = "result";
/** Whether edits run by themselves. */
let isLive = true;
let isWorking = false;
/** Is aborted when the work in hand is no longer wanted. */
let latest = new AbortController();

/** A program from a link stays still, through reloads, until the visitor runs it. */
const heldKey = () => `held:${path}`;

/** @param {string} opened */
function open(opened) {
  path = opened;
  if (![...menu.options].some(({ value }) => value === path)) addOption(path);
  menu.value = path;
  keep("path", path);
  editor.open(recall(`text:${path}`) ?? files[path] ?? "");
  stage.clear();
  find("#link").hidden = true;
  setLive(!recall(heldKey()));
  refresh();
}

/** @param {string} value */
function addOption(value) {
  menu.append(element("option", { value }, value.replace(/^testfiles\/|\.wyn$/g, "")));
}

function openLink() {
  const shared = readLink();
  if (!shared) return false;
  const folder = Object.hasOwn(files, shared.path) ? shared.path.replace(/[^/]*$/, "") : "";
  // An earlier link's program may have been edited, so it keeps its place.
  let [name, count] = [SHARED, 1];
  while ((recall(`text:${folder}${name}`) ?? shared.text) !== shared.text)
    name = SHARED.replace(".", `-${++count}.`);
  path = folder + name;
  files[path] = shared.text;
  keep(heldKey(), "yes");
  if (keep(`text:${path}`, shared.text))
    history.replaceState(null, "", location.pathname + location.search);
  keep("shared", JSON.stringify([...new Set([...sharedPaths(), path])]));
  open(path);
  setLive(false);
  return true;
}

/** @returns {string[]} */
function sharedPaths() {
  return JSON.parse(recall("shared") ?? "[]");
}

/** @param {boolean} live */
function setLive(live) {
  isLive = live;
  find("#held").hidden = live;
}

function edited() {
  keep(
    `text:${path}`,
    editor.text === files[path] && !sharedPaths().includes(path) ? null : editor.text,
  );
  refresh();
}

function run() {
  keep(heldKey(), null);
  setLive(true);
  refresh();
}

/** One at a time, and only for the latest text. */
async function refresh() {
  latest.abort();
  if (isWorking) return;
  [isWorking, document.body.ariaBusy] = [true, "true"];
  while (latest.signal.aborted) {
    latest = new AbortController();
    await update(path, editor.text, latest.signal).then(
      () => setProblem("build"),
      (error) => latest.signal.aborted || setProblem("build", error.message),
    );
  }
  [isWorking, document.body.ariaBusy] = [false, "false"];
}

/** @param {string} path @param {string} text @param {AbortSignal} signal */
async function update(path, text, signal) {
  const { problems, draws, computes } = await compiler.ask("check", path, text);
  find("#loading").hidden = true;
  const isValid = draws !== undefined;
  if (!isValid && !signal.aborted)
    await new Promise((resume) => {
      signal.onabort = resume;
      setTimeout(resume, PAUSE_MILLISECONDS);
    });
  signal.throwIfAborted();
  editor.mark(problems);
  if (!isValid) throw new CompileError(problems);
  if (view !== "result")
    find("#listing").textContent = await compiler.ask("show", path, text, view);
  if (!isLive) return;
  if (!draws && !computes) throw new Error("There is no `entry` to run.");
  const key = heldKey();
  keep(key, "yes"); // If it hangs the tab, a reload does not run it again.
  try {
    await stage.show(path, text, { draws, computes }, signal);
  } catch (error) {
    if (error instanceof CompileError && text === editor.text) editor.mark(error.problems);
    throw error;
  } finally {
    if (isLive) keep(key, null);
    else stage.stop();
  }
}

for (const name of [...Object.keys(files).filter((x) => !x.includes("/lib/")), ...sharedPaths()])
  addOption(name);
menu.onchange = () => open(menu.value);
find("#run").onclick = run;
find("#stop").onclick = () => {
  stage.stop();
  setLive(false);
};
find("#revert").onclick = () => {
  if (!files[path] || !confirm("Discard your changes to this example?")) return;
  editor.open(files[path]);
  edited();
};
find("#share").onclick = () => {
  const field = /** @type {HTMLInputElement} */ (find("#link"));
  [field.value, field.hidden] = [linkTo(path, editor.text), false];
  field.select();
  navigator.clipboard?.writeText(field.value).catch(() => {});
};
find("#views").onchange = ({ target }) => {
  view = /** @type {HTMLInputElement} */ (target).value;
  [find("#result").hidden, find("#listing").hidden] = [view !== "result", view === "result"];
  find("#listing").textContent = "";
  if (view !== "result") refresh();
};

function followLink() {
  try {
    return openLink();
  } catch (error) {
    setProblem("link", error instanceof Error && error.message);
    return false;
  }
}

addEventListener("hashchange", followLink);
compiler.write(files).catch((error) => setProblem("build", error));
if (!followLink()) open(recall("path") ?? FIRST);
