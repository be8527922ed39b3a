// Bundles the folders here into the files that the Python package ships, so that installing Wyn
// needs no Node. With `--check` it only says which of those are out of date.

import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const BUNDLES = {
  "wyn.js": "runtime/index.js",
  "wyn-webgl2.js": "webgl2/index.js",
  "wyn-page.js": "page/index.js",
  "wyn-compiler.js": "compiler/index.js",
  "wyn-worker.js": "compiler/worker.js",
  "wyn-playground.js": "playground/index.js",
  "wyn-runner.js": "playground/runner.js",
};
const COPIES = {
  "wyn.d.ts": "runtime/wyn.d.ts",
  "index.html": "page/index.html",
  "playground.html": "playground/index.html",
};
/** `wyn playground` fetches these, so they are not bundled. */
const FETCHED = ["pyodide", "@codemirror/*", "@lezer/*"];
const CREDIT = "// It includes part of fflate, copyright Arjun Barrett, under the MIT licence.";

const source = (path) => join(ROOT, "web", path);
const json = (path) => JSON.parse(readFileSync(join(ROOT, path), "utf8"));

/** One bundle imports another, rather than hold a copy of it. */
const siblings = {
  name: "siblings",
  setup({ onResolve }) {
    onResolve({ filter: /^\..*index\.js$/ }, ({ path, resolveDir, kind }) => {
      const name = Object.keys(BUNDLES).find(
        (x) => source(BUNDLES[x]) === resolve(resolveDir, path),
      );
      return name && kind !== "entry-point" ? { path: `./${name}`, external: true } : null;
    });
  },
};

async function bundled(name) {
  const { outputFiles } = await build({
    absWorkingDir: ROOT,
    entryPoints: [source(BUNDLES[name])],
    bundle: true,
    format: "esm",
    charset: "utf8",
    preserveSymlinks: true,
    external: FETCHED,
    plugins: [siblings],
    write: false,
  });
  const credit = outputFiles[0].text.includes("node_modules/fflate") ? `${CREDIT}\n` : "";
  return `// Wyn, joined from web/${BUNDLES[name]} by esbuild.\n${credit}${outputFiles[0].text}`;
}

/** Each fetched package and all that it needs, as the lock file pins them. */
function pinned() {
  const { packages } = json("package-lock.json");
  const wanted = new Set(
    Object.keys(packages[""].devDependencies).filter((x) => /^(@codemirror|@lezer)\//.test(x)),
  );
  for (const name of wanted)
    for (const other in packages[`node_modules/${name}`].dependencies) wanted.add(other);
  const pins = [...wanted, "pyodide"].sort().map((name) => {
    const { version, integrity } = packages[`node_modules/${name}`];
    const { module, exports } = json(`node_modules/${name}/package.json`);
    return [name, { version, integrity, module: module ?? exports.import?.replace("./", "") }];
  });
  return `${JSON.stringify(Object.fromEntries(pins), null, 2)}\n`;
}

/** A page gets its style sheets inline. */
function copied(path) {
  return readFileSync(source(path), "utf8").replace(
    /<link rel="stylesheet" href="(.*)" \/>/g,
    (_, sheet) => `<style>\n${readFileSync(source(join(path, "..", sheet)), "utf8")}</style>`,
  );
}

const files = { "packages.json": pinned() };
for (const name in BUNDLES) files[name] = await bundled(name);
for (const name in COPIES) files[name] = copied(COPIES[name]);
for (const [name, text] of Object.entries(files)) {
  const path = join(ROOT, "compiler/wyn/web/static", name);
  if (!process.argv.includes("--check")) writeFileSync(path, text);
  else if (readFileSync(path, "utf8") !== text) {
    console.error(`${name} is out of date: run \`npm run build\``);
    process.exitCode = 1;
  }
}
