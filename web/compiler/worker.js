// Wyn's compiler, under Pyodide. It answers each message by a function of playground/bridge.py.

const starting = start();

async function start() {
  const here = (/** @type {string} */ path) => new URL(path, import.meta.url).href;
  const { loadPyodide } = await import(here("vendor/pyodide/pyodide.mjs"));
  const [python, zip] = await Promise.all([
    loadPyodide({ env: { WYN_CACHE: "0" } }),
    fetch(here("wyn-python.zip")).then((response) => response.arrayBuffer()),
  ]);
  python.unpackArchive(zip, "zip", { extractDir: "/wyn" });
  // Frequent collections would double the time to compile.
  python.runPython("import gc, sys; sys.path.insert(0, '/wyn'); gc.set_threshold(100_000)");
  return { python, bridge: python.pyimport("wyn.playground.bridge") };
}

/** @param {string} name @param {any[]} args */
async function answer(name, args) {
  const { python, bridge } = await starting;
  const result = bridge[name](...args.map((arg) => python.toPy(arg)));
  if (!(result instanceof python.ffi.PyProxy)) return result;
  const data = result.toJs({ dict_converter: Object.fromEntries, create_pyproxies: false });
  result.destroy();
  return data;
}

self.onmessage = ({ data: { id, name, args } }) =>
  answer(name, args).then(
    (value) => postMessage({ id, value }),
    (error) => postMessage({ id, error: `the compiler failed: ${error}` }),
  );
