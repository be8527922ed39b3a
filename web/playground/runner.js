// Runs compute entries on Wasm, in a worker, so that an endless loop can be stopped.

import { openManifest } from "../runtime/index.js";

/** @type {Map<string, import("../runtime/wyn.js").Program>} The last, by its manifest. */
const loaded = new Map();

/** @param {Record<string, Uint8Array<ArrayBuffer>>} files */
async function load(files) {
  const key = new TextDecoder().decode(files["manifest.json"]);
  let program = loaded.get(key);
  if (!program) {
    const built = await openManifest(undefined, { fetch: (name) => files[name] });
    program = await built.load(built.programs[0], { on: "wasm" });
    loaded.clear();
    loaded.set(key, program);
  }
  return program;
}

self.onmessage = async ({ data: { id, name, args } }) => {
  try {
    const program = await load(args[0]);
    postMessage({
      id,
      value: name === "run" ? await program.run(args[1], args[2]) : program.entries,
    });
  } catch (error) {
    postMessage({ id, error: error instanceof Error ? error.message : String(error) });
  }
};
