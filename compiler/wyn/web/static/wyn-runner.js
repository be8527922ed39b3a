// Wyn, joined from web/playground/runner.js by esbuild.
// web/playground/runner.js
import { openManifest } from "./wyn.js";
var loaded = /* @__PURE__ */ new Map();
async function load(files) {
  const key = new TextDecoder().decode(files["manifest.json"]);
  let program = loaded.get(key);
  if (!program) {
    const built = await openManifest(void 0, { fetch: (name) => files[name] });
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
      value: name === "run" ? await program.run(args[1], args[2]) : program.entries
    });
  } catch (error) {
    postMessage({ id, error: error instanceof Error ? error.message : String(error) });
  }
};
