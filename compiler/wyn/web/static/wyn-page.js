// Wyn, joined from web/page/index.js by esbuild.
// web/page/index.js
import { openManifest } from "./wyn.js";

// web/page/dom.js
function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children);
  return made;
}
function find(selector) {
  return (
    /** @type {HTMLElement} */
    document.querySelector(selector)
  );
}
var problems = /* @__PURE__ */ new Map();
function setProblem(source, problem) {
  if (problem) problems.set(source, String(problem));
  else if (!problems.delete(source)) return;
  find("#problem").textContent = [...problems.values()].join("\n\n");
  find("#problem").hidden = !problems.size;
}
function save(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 6e4);
}

// web/page/literals.js
var TOKEN = /"[^"]*"|@\[|\.\.[.<>]?|-?\.?\d(?:[eE][+-]|\w|\.(?!\.))*|-?[A-Za-z_][\w.']*|\S/g;
var LONGEST_RANGE = 2 ** 24;
var NUMBER = /^(-?)(0x[\da-f]+|0b[01]+|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)(?:[iuf](?:8|16|32|64))?$/i;
var CLOSERS = /* @__PURE__ */ new Map([
  ["[", "]"],
  ["@[", "]"],
  ["(", ")"],
  ["{", "}"]
]);
var WORDS = new Map(
  Object.entries({ true: true, false: false, inf: Infinity, "-inf": -Infinity, nan: NaN })
);
function parseLiteral(text, name) {
  const tokens = text.match(TOKEN) ?? [];
  let next = 0;
  const unexpected = (wanted) => {
    const found = next < tokens.length ? `\`${tokens[next]}\`` : "the end";
    return new SyntaxError(`in \`${name}\`, ${wanted} should be in place of ${found}`);
  };
  const accept = (...choices) => choices.includes(tokens[next]) && ++next;
  const member = () => {
    const key = tokens[next++]?.replaceAll('"', "");
    if (!accept("=", ":")) throw unexpected("`=`");
    return [key, value()];
  };
  const integer = () => {
    const found = parseScalar(tokens[next] ?? "");
    if (!Number.isSafeInteger(found)) throw unexpected("an integer");
    next++;
    return Number(found);
  };
  const range = () => {
    const start = integer();
    const stride = accept("..") ? integer() - start : void 0;
    const kind = tokens[next];
    if (!accept("...", "..<", "..>")) throw unexpected("`...`, `..<` or `..>`");
    const step = stride ?? (kind === "..>" ? -1 : 1);
    const steps = (integer() - start) / step;
    if (!step || kind !== "..." && step < 0 !== (kind === "..>")) return [];
    const length = kind === "..." ? Math.floor(steps) + 1 : Math.ceil(steps);
    if (length > LONGEST_RANGE)
      throw new RangeError(`in \`${name}\`, a range has over ${LONGEST_RANGE} elements`);
    return Array.from({ length }, (_, i) => start + i * step);
  };
  const value = () => {
    const closer = CLOSERS.get(tokens[next]);
    if (!closer) {
      if (tokens[next + 1]?.startsWith("..")) return range();
      const scalar = parseScalar(tokens[next] ?? "");
      if (scalar === void 0) throw unexpected("a value");
      next++;
      return scalar;
    }
    const items = [];
    for (next++; !accept(closer); ) {
      items.push(closer === "}" ? member() : value());
      if (tokens[next] !== closer && !accept(",")) throw unexpected(`\`,\` or \`${closer}\``);
    }
    if (closer === "}") return Object.fromEntries(
      /** @type {any} */
      items
    );
    return closer === ")" && items.length === 1 ? items[0] : items;
  };
  const result = value();
  if (next < tokens.length) throw unexpected("the end");
  return result;
}
function parseScalar(token) {
  const match = token.replaceAll("_", "").match(NUMBER);
  if (!match) return WORDS.get(token.replaceAll('"', "").replace(/f\d\d\./, ""));
  const [, sign, digits] = match;
  const number = Number(digits);
  if (number > Number.MAX_SAFE_INTEGER && /^(\d+|0[xb].*)$/i.test(digits))
    return sign ? -BigInt(digits) : BigInt(digits);
  if (!Number.isFinite(number)) return void 0;
  return sign ? -number : number;
}
function scalarText(value, scalar) {
  if (scalar === "bool") return String(Boolean(value));
  if (typeof value !== "number" || scalar[0] !== "f") return String(value);
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value < 0 ? "-inf" : "inf";
  let digits = scalar === "f64" ? 17 : 1;
  while (digits < 17 && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  const text = Object.is(value, -0) ? "-0" : String(Number(value.toPrecision(digits)));
  return /^-?\d+$/.test(text) ? `${text}.0` : text;
}
function literalText(value, type, style = {}, at = []) {
  const { most = Infinity, asJson = false } = style;
  const rank = "members" in type ? type.rank : value?.shape?.length ?? 0;
  if (at.length < rank) {
    const length = firstArray(value, type)?.shape[at.length] ?? 0;
    const items = Array.from(
      { length: Math.min(length, most) },
      (_, i) => literalText(value, type, style, [...at, i])
    );
    if (length > most) items.push(`... ${length - most} more`);
    const isVector = !asJson && "lanes" in type && at.length === type.shape.length;
    return `${isVector ? "@" : ""}[${items.join(", ")}]`;
  }
  if (!("members" in type)) {
    const index = at.reduce((sum, i, axis) => sum * value.shape[axis] + i, 0);
    const text = scalarText(value?.data ? value.data[index] : value, type.scalar);
    return asJson && /inf|nan/.test(text) ? `"${text}"` : text;
  }
  const members = Object.entries(type.members).map(([name, member]) => {
    const label = type.kind === "tuple" ? "" : asJson ? `${JSON.stringify(name)}: ` : `${name} = `;
    return label + literalText(value[name], member, style, at);
  });
  const [opener, closer] = type.kind === "record" ? "{}" : asJson ? "[]" : "()";
  return opener + members.join(", ") + closer;
}
function firstArray(value, type) {
  if (!("members" in type)) return value;
  return Object.entries(type.members).map(([name, member]) => firstArray(value[name], member)).find(Boolean);
}
function sampleText(type, depth = 0, seed = 1) {
  const sizes = sizesOf(type);
  if (depth < ("members" in type ? type.rank : sizes.length)) {
    const length = typeof sizes[depth] === "number" ? Number(sizes[depth]) : 3;
    const isVector = "lanes" in type && depth === type.shape.length;
    return `${isVector ? "@" : ""}[${Array.from({ length }, (_, i) => sampleText(type, depth + 1, 1 + (seed + i - 1) % 9)).join(", ")}]`;
  }
  if (!("members" in type)) return scalarText(seed, type.scalar);
  const members = Object.entries(type.members).map(
    ([name, member]) => (type.kind === "record" ? `${name} = ` : "") + sampleText(member, depth, seed)
  );
  return type.kind === "record" ? `{${members.join(", ")}}` : `(${members.join(", ")})`;
}
function sizesOf(type) {
  if (!("members" in type)) return [...type.shape, ...type.lanes];
  return Object.values(type.members).map(sizesOf).find((sizes) => sizes.length) ?? [];
}

// web/page/form.js
var MOST_SHOWN = [200, 200, 24, 8];
var typed = /* @__PURE__ */ new Map();
function formFor(program, entry, result) {
  const fields = entry.parameters.map(({ name, type, layout }) => {
    const key = `${location.hash} ${entry.name} ${name} ${type}`;
    const value = typed.get(key) ?? sampleText(layout);
    const field = element("textarea", { value, rows: 1, spellcheck: false });
    field.dataset.parameter = name;
    field.oninput = () => typed.set(key, field.value);
    return field;
  });
  const labels = entry.parameters.map(
    ({ name, type }, i) => element("label", {}, element("code", {}, `${name}: ${type}`), fields[i])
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
    shown
  );
  form.dataset.entry = entry.name;
  const run = async () => {
    const args = Object.fromEntries(
      entry.parameters.map(({ name }, i) => [name, parseLiteral(fields[i].value, name)])
    );
    const start = performance.now();
    const value = await program.run(entry.name, args);
    const took = `${(performance.now() - start).toFixed(1)} ms `;
    const json = () => new Blob([literalText(value, result, { asJson: true })], { type: "application/json" });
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
function deepestRank(type) {
  return "members" in type ? Math.max(0, ...Object.values(type.members).map(deepestRank)) : type.shape.length;
}

// web/page/controls.js
var MOST_SLIDERS = 4;
var MOST_NUMBERS_AS_TEXT = 4096;
function controlsFor(playback, choices) {
  const choose = async (path, read) => {
    try {
      const value = await read();
      setAt(playback, path, value);
      choices.set(path, value);
      setProblem("control");
    } catch (error) {
      setProblem("control", error);
    }
  };
  const uniforms = playback.uniforms.filter(({ data }) => data.length <= MOST_NUMBERS_AS_TEXT).map((uniform) => {
    const name = uniform.path.join(".");
    const inputsFor = uniform.data.length <= MOST_SLIDERS && uniform.shape.length <= 1 ? slidersFor : textFor;
    return labelled(
      name,
      inputsFor(uniform, name, (read) => choose(name, read))
    );
  });
  const textures = playback.textures.map((name) => {
    const picker = element("input", { type: "file", accept: "image/*", ariaLabel: name });
    picker.onchange = () => picker.files?.length && choose(name, () => createImageBitmap(
      /** @type {FileList} */
      picker.files[0]
    ));
    return labelled(name, [picker]);
  });
  return [...uniforms, ...textures];
}
function setAt(playback, path, value) {
  const [name, ...members] = path.split(".");
  playback.set(
    name,
    members.reduceRight((inner, member) => ({ [member]: inner }), value)
  );
}
function labelled(name, inputs) {
  return element("fieldset", { name }, element("code", {}, name), ...inputs);
}
function slidersFor({ data, scalar, shape }, name, choose) {
  const ariaLabel = (i) => shape.length ? `${name}[${i}]` : name;
  const boxes = Array.from(
    /** @type {Float32Array} */
    data,
    (value, i) => scalar === "bool" ? element("input", { type: "checkbox", checked: Boolean(value), ariaLabel: ariaLabel(i) }) : element("input", {
      type: "number",
      step: scalar[0] === "f" ? "any" : "1",
      value: scalarText(value, scalar),
      ariaLabel: ariaLabel(i)
    })
  );
  const read = () => {
    const values = boxes.map(
      (box) => scalar === "bool" ? box.checked : parseLiteral(box.value, name)
    );
    return shape.length ? values : values[0];
  };
  return boxes.flatMap((box) => {
    if (scalar === "bool") {
      box.onchange = () => choose(read);
      return box;
    }
    const slider = element("input", {
      type: "range",
      step: box.step,
      tabIndex: -1,
      ariaHidden: "true"
    });
    const follow = () => {
      const value = Number(box.value);
      const reach = Math.max(scalar[0] === "f" ? 1 : 16, 2 * Math.abs(value));
      Object.assign(slider, { min: value < 0 ? -reach : 0, max: reach, value });
    };
    follow();
    box.onchange = () => {
      follow();
      choose(read);
    };
    slider.oninput = () => {
      box.value = scalar[0] === "f" ? String(Number(slider.valueAsNumber.toPrecision(3))) : slider.value;
      choose(read);
    };
    return [slider, box];
  });
}
function textFor(uniform, name, choose) {
  const value = literalText(uniform, { scalar: uniform.scalar, shape: uniform.shape, lanes: [] });
  const box = element("input", { value, size: 32, ariaLabel: name });
  box.onchange = () => choose(() => parseLiteral(box.value, name));
  return [box];
}

// web/page/picture.js
var CLOCK_MILLISECONDS = 250;
var FIELDS = "input, select, textarea, [contenteditable]";
var SHORTCUTS = /* @__PURE__ */ new Map([
  [" ", "#pause"],
  ["p", "#pause"],
  ["r", "#restart"],
  ["s", "#screenshot"]
]);
var Picture = class {
  #canvas = (
    /** @type {HTMLCanvasElement} */
    find("canvas")
  );
  #name = "";
  /** @type {Playback | null} */
  #playback = null;
  /** @type {Map<string, SceneValue>} */
  #choices = /* @__PURE__ */ new Map();
  #query;
  #start;
  /** Whether an error paused it, and not the user. */
  #hasFailed = false;
  /** @param {URLSearchParams} query May have `size`, `time` and `frames`, as `wyn render` does. */
  constructor(query2) {
    this.#query = query2;
    this.#start = Number(query2.get("time"));
    find("#pause").onclick = () => {
      this.#playback?.[this.#playback.paused ? "play" : "pause"]();
      this.#showClock();
    };
    find("#restart").onclick = () => this.#restart().catch((error) => this.#fail(error));
    find("#screenshot").onclick = async () => {
      if (this.#playback) save(await this.#playback.screenshot(), `${this.#name}.png`);
    };
    addEventListener("keydown", (event) => this.#onKey(event));
    setInterval(() => this.#showClock(), CLOCK_MILLISECONDS);
  }
  /**
   * The last picture stays if this fails. A new build of the same program goes on from it.
   * @param {string} name
   * @param {Program} program
   * @param {import("../runtime/wyn.js").AnimateOptions} options
   */
  async show(name, program, options = {}) {
    const before = name === this.#name ? this.#playback : null;
    const frames = Number(this.#query.get("frames"));
    const size = (
      /** @type {[number, number] | undefined} */
      this.#query.get("size")?.split("x").map(Number)
    );
    const paused = frames > 0 || before?.paused && !this.#hasFailed;
    find("#picture").hidden = false;
    this.#canvas.classList.toggle("fills", !size);
    const time = before && !frames ? before.time : this.#start;
    const playback = await program.animate(this.#canvas, {
      ...options,
      size,
      time,
      paused,
      onframe: () => this.#fail(null),
      onerror: (error) => this.#fail(error)
    });
    this.#name = name;
    this.#playback = playback;
    if (!before) this.#choices.clear();
    for (const [path, value] of this.#choices) {
      try {
        setAt(playback, path, value);
      } catch {
        this.#choices.delete(path);
      }
    }
    find("#controls").replaceChildren(...controlsFor(playback, this.#choices));
    setProblem("control");
    if (this.#choices.size) await playback.restart();
    for (let frame = 1; frame < frames; frame++) await playback.step();
    this.#showClock();
  }
  hide() {
    this.#playback?.stop();
    this.#playback = null;
    find("#picture").hidden = true;
    this.#fail(null);
    setProblem("control");
  }
  async #restart() {
    const resumes = this.#hasFailed;
    await this.#playback?.restart(this.#start);
    if (resumes) this.#playback?.play();
    this.#showClock();
  }
  /** @param {unknown} error Null after a frame that succeeds. */
  #fail(error) {
    this.#hasFailed = Boolean(error);
    setProblem("frame", error);
  }
  #showClock() {
    if (!this.#playback) return;
    const { time, frame, frameTime, paused } = this.#playback;
    find("#pause").textContent = paused ? "Play" : "Pause";
    find("#clock").textContent = `${time.toFixed(1)} s · frame ${frame} · ${frameTime.toFixed(1)} ms`;
  }
  /**
   * A program that reads the keyboard gets every key.
   * @param {KeyboardEvent} event
   */
  #onKey(event) {
    const button = SHORTCUTS.get(event.key.toLowerCase());
    const isTaken = event.target instanceof Element && event.target.closest(event.key === " " ? `${FIELDS}, button` : FIELDS);
    if (!button || isTaken || event.ctrlKey || event.metaKey || event.altKey || event.repeat)
      return;
    if (!this.#playback || this.#playback.readsKeyboard) return;
    event.preventDefault();
    find(button).click();
  }
};

// web/page/index.js
var query = new URLSearchParams(location.search);
var picture = new Picture(query);
var lastChange = Promise.resolve();
var build;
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
  if (name === void 0) throw new Error("the build has no programs");
  const links = build.programs.map(
    (each) => element(
      "a",
      { href: `#${encodeURIComponent(each)}`, ariaCurrent: each === name ? "page" : null },
      each
    )
  );
  find("nav").replaceChildren(...links);
  document.title = `${name} · Wyn`;
  const on = (
    /** @type {LoadOptions["on"]} */
    query.get("on") ?? "auto"
  );
  const program = await build.load(name, { on });
  const { profile, deviceName, fallbackReason } = program;
  find("#device").textContent = `${profile} on ${deviceName}${fallbackReason ? `: ${fallbackReason}` : ""}`;
  const callable = program.draws ? [] : Object.values(program.entries);
  find("#forms").replaceChildren(
    ...callable.flatMap((entry) => entry.result ? formFor(program, entry, entry.result) : [])
  );
  if (program.draws) await picture.show(name, program);
  else picture.hide();
  setProblem("build");
}
function followEdits() {
  const events = new EventSource("events");
  events.onmessage = ({ data }) => {
    const { problem } = JSON.parse(data);
    change(async () => {
      if (problem && !build) await showBuild().catch(() => {
      });
      await (problem ? setProblem("build", problem) : showBuild());
    });
  };
  events.onerror = () => change(
    () => setProblem("build", "`wyn view` has stopped. This page will go on when it is started again.")
  );
}
find("#device").textContent = "";
addEventListener(
  "hashchange",
  () => change(() => {
    picture.hide();
    find("#forms").replaceChildren();
    return showProgram();
  })
);
if (document.documentElement.hasAttribute("data-live")) followEdits();
else change(showBuild);
