// node run_cases.js WYN_JS BUILD CASES PROFILE NAME...: prints a line of results for each program.

import { readFile } from "node:fs/promises";
import { runCases } from "./cases.js";

const [runtime, build, folder, profile, ...names] = process.argv.slice(2);
const { openManifest } = await import(runtime);
const built = await openManifest(build);
for (const name of names) {
  const cases = JSON.parse(await readFile(`${folder}/${name}.json`));
  console.log(await runCases(built, name, profile === "auto" ? {} : { profile }, cases));
}
