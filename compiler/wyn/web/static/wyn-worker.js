// Wyn, joined from web/compiler/worker.js by esbuild.
// web/compiler/worker.js
var starting = start();
async function start() {
  const here = (path) => new URL(path, import.meta.url).href;
  const { loadPyodide } = await import(here("vendor/pyodide/pyodide.mjs"));
  const [python, zip] = await Promise.all([
    loadPyodide({ env: { WYN_CACHE: "0" } }),
    fetch(here("wyn-python.zip")).then((response) => response.arrayBuffer())
  ]);
  python.unpackArchive(zip, "zip", { extractDir: "/wyn" });
  python.runPython("import gc, sys; sys.path.insert(0, '/wyn'); gc.set_threshold(100_000)");
  return { python, bridge: python.pyimport("wyn.playground.bridge") };
}
async function answer(name, args) {
  const { python, bridge } = await starting;
  const result = bridge[name](...args.map((arg) => python.toPy(arg)));
  if (!(result instanceof python.ffi.PyProxy)) return result;
  const data = result.toJs({ dict_converter: Object.fromEntries, create_pyproxies: false });
  result.destroy();
  return data;
}
self.onmessage = ({ data: { id, name, args } }) => answer(name, args).then(
  (value) => postMessage({ id, value }),
  (error) => postMessage({ id, error: `the compiler failed: ${error}` })
);
