// The page that `wyn build --web` writes, and `wyn view --web` serves.

import { openManifest } from "../runtime/index.js";
import { element, find, setProblem } from "./dom.js";
import { formFor } from "./form.js";
import { Picture } from "./picture.js";

/** @import { Build, LoadOptions } from "../runtime/wyn.js" */

const query = new URLSearchParams(location.search);
const picture = new Picture(query);
let lastChange = Promise.resolve();
/** @type {Build | undefined} */
let build;

/**
 * One at a time, so that a slow program cannot replace a later one.
 * @param {() => Promise<void> | void} work
 */
function change(work) {
  lastChange = lastChange.then(async () => {
    document.body.ariaBusy = "true";
    try {
      await work();
    } catch (error) {
      setProblem("build", error);
    }
    document.body.ariaBusy = "false";
  });
}

async function showBuild() {
  build = await openManifest("manifest.json");
  await showProgram();
}

async function showProgram() {
  if (!build) return;
  const name = decodeURIComponent(location.hash.slice(1)) || build.programs[0];
  if (name === undefined) throw new Error("the build has no programs");
  const links = build.programs.map((each) =>
    element(
      "a",
      { href: `#${encodeURIComponent(each)}`, ariaCurrent: each === name ? "page" : null },
      each,
    ),
  );
  find("nav").replaceChildren(...links);
  document.title = `${name} · Wyn`;

  const on = /** @type {LoadOptions["on"]} */ (query.get("on") ?? "auto");
  const program = await build.load(name, { on });
  const { profile, deviceName, fallbackReason } = program;
  find("#device").textContent =
    `${profile} on ${deviceName}${fallbackReason ? `: ${fallbackReason}` : ""}`;
  const callable = program.draws ? [] : Object.values(program.entries);
  find("#forms").replaceChildren(
    ...callable.flatMap((entry) => (entry.result ? formFor(program, entry, entry.result) : [])),
  );
  if (program.draws) await picture.show(name, program);
  else picture.hide();
  setProblem("build");
}

/**
 * The viewer's server sends the text of an error, or else nothing to say that there is a new build.
 */
function followEdits() {
  const events = new EventSource("events");
  events.onmessage = ({ data }) => {
    const { problem } = JSON.parse(data);
    change(async () => {
      // A tab that opens during an error still gets the last good build.
      if (problem && !build) await showBuild().catch(() => {});
      await (problem ? setProblem("build", problem) : showBuild());
    });
  };
  events.onerror = () =>
    change(() =>
      setProblem("build", "`wyn view` has stopped. This page will go on when it is started again."),
    );
}

find("#device").textContent = "";
addEventListener("hashchange", () =>
  change(() => {
    picture.hide();
    find("#forms").replaceChildren();
    return showProgram();
  }),
);
if (document.documentElement.hasAttribute("data-live")) followEdits();
else change(showBuild);
