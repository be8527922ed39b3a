// Wyn, joined from web/playground/index.js by esbuild.
// It includes part of fflate, copyright Arjun Barrett, under the MIT licence.
// web/playground/index.js
import { CompileError, Compiler } from "./wyn-compiler.js";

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

// web/playground/editor.js
import { defaultKeymap, history as history2, historyKeymap } from "@codemirror/commands";
import {
  bracketMatching,
  HighlightStyle,
  StreamLanguage,
  syntaxHighlighting
} from "@codemirror/language";
import { lintGutter, lintKeymap, setDiagnostics } from "@codemirror/lint";
import { EditorState } from "@codemirror/state";
import { EditorView, hoverTooltip, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
var TOKENS = [
  [/--.*/, "comment"],
  [/"[^"]*"/, "string"],
  [/#\[\w*|#\w+/, "meta"],
  [/\d\w*(\.\d\w*)?([+-](?<=[eE].)\d\w*)?/, "number"],
  [/((vec\d|mat\d(x\d)?)?([iuf](8|16|32|64)|bool))(?![\w'])/, "typeName"]
];
var COLOURS = HighlightStyle.define([
  { tag: tags.comment, color: "#9aa0ab" },
  { tag: tags.keyword, color: "#c9a0ff" },
  { tag: [tags.number, tags.string], color: "#f2c078" },
  { tag: tags.typeName, color: "#7fd6c2" },
  { tag: tags.meta, color: "#8ab4ff" }
]);
function language(keywords2) {
  return StreamLanguage.define({
    languageData: { commentTokens: { line: "--" } },
    token(stream) {
      const found = TOKENS.find(([pattern]) => stream.match(pattern));
      if (found) return found[1];
      if (!stream.match(/[A-Za-z_][\w']*/)) stream.next();
      return keywords2.includes(stream.current()) ? "keyword" : null;
    }
  });
}
var Editor = class {
  #view;
  #extensions;
  /**
   * Tab is left to move the focus.
   * @param {HTMLElement} parent
   * @param {string[]} keywords
   * @param {{ edited: () => void, run: () => void,
   *   describe: (offset: number) => Promise<Description | undefined> }} page
   */
  constructor(parent, keywords2, { edited: edited2, run: run2, describe }) {
    const runKey = { key: "Mod-Enter", run: () => run2() ?? true };
    this.#extensions = [
      ...[lineNumbers(), lintGutter(), history2(), bracketMatching()],
      ...[language(keywords2), syntaxHighlighting(COLOURS), EditorView.theme({}, { dark: true })],
      keymap.of([runKey, ...defaultKeymap, ...historyKeymap, ...lintKeymap]),
      EditorView.contentAttributes.of({ "aria-label": "The program" }),
      EditorView.updateListener.of(({ docChanged }) => docChanged && edited2()),
      hoverTooltip(async (_, offset) => {
        const found = await describe(offset);
        if (!found) return null;
        const dom = element(
          "div",
          { className: "type" },
          element("pre", {}, found.code),
          found.prose
        );
        return { pos: found.from, end: found.to, above: true, create: () => ({ dom }) };
      })
    ];
    this.#view = new EditorView({ parent });
  }
  get text() {
    return this.#view.state.doc.toString();
  }
  /** @param {string} text */
  open(text) {
    this.#view.setState(EditorState.create({ doc: text, extensions: this.#extensions }));
  }
  /** @param {Problem[]} problems */
  mark(problems2) {
    this.#view.dispatch(setDiagnostics(this.#view.state, problems2));
  }
};

// web/compiler/remote.js
var Remote = class {
  #url;
  /** @type {Worker | null} */
  #worker = null;
  /** @type {Map<number, { resolve: (value: any) => void, reject: (error: Error) => void }>} */
  #waiting = /* @__PURE__ */ new Map();
  #count = 0;
  /** @param {URL} url */
  constructor(url) {
    this.#url = url;
  }
  /** @param {string} name @param {unknown[]} args @returns {Promise<any>} */
  call(name, ...args) {
    const id = this.#count++;
    this.#worker ??= this.#start();
    this.#worker.postMessage({ id, name, args });
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
  }
  stop(why = "it was stopped") {
    this.#worker?.terminate();
    this.#worker = null;
    for (const { reject } of this.#waiting.values()) reject(new Error(why));
    this.#waiting.clear();
  }
  #start() {
    const worker = new Worker(this.#url, { type: "module" });
    worker.onerror = () => this.stop(`\`${this.#url}\` did not start`);
    worker.onmessage = ({ data: { id, value, error } }) => {
      if (error) this.#waiting.get(id)?.reject(new Error(error));
      else this.#waiting.get(id)?.resolve(value);
      this.#waiting.delete(id);
    };
    return worker;
  }
};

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
    return Array.from({ length }, (_, i2) => start + i2 * step);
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
      (_, i2) => literalText(value, type, style, [...at, i2])
    );
    if (length > most) items.push(`... ${length - most} more`);
    const isVector = !asJson && "lanes" in type && at.length === type.shape.length;
    return `${isVector ? "@" : ""}[${items.join(", ")}]`;
  }
  if (!("members" in type)) {
    const index = at.reduce((sum, i2, axis) => sum * value.shape[axis] + i2, 0);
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
    return `${isVector ? "@" : ""}[${Array.from({ length }, (_, i2) => sampleText(type, depth + 1, 1 + (seed + i2 - 1) % 9)).join(", ")}]`;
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
    ({ name, type }, i2) => element("label", {}, element("code", {}, `${name}: ${type}`), fields[i2])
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
  const run2 = async () => {
    const args = Object.fromEntries(
      entry.parameters.map(({ name }, i2) => [name, parseLiteral(fields[i2].value, name)])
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
      shown.textContent = await run2();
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
  const choose = async (path2, read) => {
    try {
      const value = await read();
      setAt(playback, path2, value);
      choices.set(path2, value);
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
function setAt(playback, path2, value) {
  const [name, ...members] = path2.split(".");
  playback.set(
    name,
    members.reduceRight((inner, member) => ({ [member]: inner }), value)
  );
}
function labelled(name, inputs) {
  return element("fieldset", { name }, element("code", {}, name), ...inputs);
}
function slidersFor({ data, scalar, shape }, name, choose) {
  const ariaLabel = (i2) => shape.length ? `${name}[${i2}]` : name;
  const boxes = Array.from(
    /** @type {Float32Array} */
    data,
    (value, i2) => scalar === "bool" ? element("input", { type: "checkbox", checked: Boolean(value), ariaLabel: ariaLabel(i2) }) : element("input", {
      type: "number",
      step: scalar[0] === "f" ? "any" : "1",
      value: scalarText(value, scalar),
      ariaLabel: ariaLabel(i2)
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
  constructor(query) {
    this.#query = query;
    this.#start = Number(query.get("time"));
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
    for (const [path2, value] of this.#choices) {
      try {
        setAt(playback, path2, value);
      } catch {
        this.#choices.delete(path2);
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

// web/playground/stage.js
import { zeros } from "./wyn.js";
var MOST_ROUNDS = 2e4;
var Stage = class {
  #compiler;
  #query = new URLSearchParams(location.search);
  #picture = new Picture(this.#query);
  #runner = new Remote(new URL("./wyn-runner.js", import.meta.url));
  /** @type {Program | null} */
  #drawing = null;
  /** @param {Compiler} compiler */
  constructor(compiler2) {
    this.#compiler = compiler2;
  }
  /**
   * The picture comes first, so that it does not wait for the forms' build.
   * @param {string} path @param {string} text
   * @param {{ draws: boolean, computes: boolean }} kinds Of its entries.
   * @param {AbortSignal} signal Says that the text has changed again.
   */
  async show(path2, text, { draws, computes }, signal) {
    if (draws) await this.#draw(path2, text, signal);
    const files2 = computes ? await this.#compiler.build(path2, text, "wasm") : null;
    signal.throwIfAborted();
    this.#runner.stop();
    if (!draws) {
      this.#picture.hide();
      find("#device").textContent = "Wasm";
    }
    find("#forms").replaceChildren(...files2 ? await this.#forms(files2) : []);
  }
  /** @param {string} path @param {string} text @param {AbortSignal} signal */
  async #draw(path2, text, signal) {
    const on = (
      /** @type {LoadOptions["on"]} */
      this.#query.get("on") ?? "auto"
    );
    const { error, values, ...options } = await this.#compiler.ask("scene", path2, text);
    if (error) throw new Error(error);
    const program = await this.#compiler.load(path2, text, { on, mostRounds: MOST_ROUNDS, signal });
    const given = Object.entries(values).map(async ([name, x2]) => [name, await readValue(name, x2)]);
    options.values = Object.fromEntries(await Promise.all(given));
    await this.#picture.show(path2.replace(/.*\/|\.wyn$/g, ""), program, options);
    this.#drawing?.destroy();
    this.#drawing = program;
    find("#device").textContent = `${program.profile} on ${program.deviceName}`;
  }
  /** @param {Record<string, Uint8Array<ArrayBuffer>>} files */
  async #forms(files2) {
    const entries = Object.values(await this.#runner.call("entries", files2));
    const run2 = (...call) => this.#runner.call("run", files2, ...call);
    return entries.flatMap((entry) => entry.result ? formFor({ run: run2 }, entry, entry.result) : []);
  }
  stop() {
    this.#runner.stop();
    this.#picture.hide();
  }
  clear() {
    this.stop();
    find("#forms").replaceChildren();
    find("#device").textContent = "";
  }
};
async function readValue(name, value) {
  if (typeof value !== "string") {
    if (value.random) throw new Error(`the playground cannot fill \`${name}\` at random`);
    return zeros(...value.shape);
  }
  if (/^(nearest|linear|clamp|repeat|mirror)\b/.test(value)) return value;
  if (!/^@(?!\[)/.test(value)) return parseLiteral(value, name);
  const { pathname } = new URL(`./${value.slice(1)}`, "file:///");
  const response = await fetch(new URL(`./examples${pathname}`, import.meta.url));
  if (!response.ok) throw new Error(`the playground has no \`${value.slice(1)}\` for \`${name}\``);
  return createImageBitmap(await response.blob());
}

// node_modules/fflate/esm/browser.js
var u8 = Uint8Array;
var u16 = Uint16Array;
var i32 = Int32Array;
var fleb = new u8([
  0,
  0,
  0,
  0,
  0,
  0,
  0,
  0,
  1,
  1,
  1,
  1,
  2,
  2,
  2,
  2,
  3,
  3,
  3,
  3,
  4,
  4,
  4,
  4,
  5,
  5,
  5,
  5,
  0,
  /* unused */
  0,
  0,
  /* impossible */
  0
]);
var fdeb = new u8([
  0,
  0,
  0,
  0,
  1,
  1,
  2,
  2,
  3,
  3,
  4,
  4,
  5,
  5,
  6,
  6,
  7,
  7,
  8,
  8,
  9,
  9,
  10,
  10,
  11,
  11,
  12,
  12,
  13,
  13,
  /* unused */
  0,
  0
]);
var clim = new u8([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15]);
var freb = function(eb, start) {
  var b = new u16(31);
  for (var i2 = 0; i2 < 31; ++i2) {
    b[i2] = start += 1 << eb[i2 - 1];
  }
  var r = new i32(b[30]);
  for (var i2 = 1; i2 < 30; ++i2) {
    for (var j = b[i2]; j < b[i2 + 1]; ++j) {
      r[j] = j - b[i2] << 5 | i2;
    }
  }
  return { b, r };
};
var _a = freb(fleb, 2);
var fl = _a.b;
var revfl = _a.r;
fl[28] = 258, revfl[258] = 28;
var _b = freb(fdeb, 0);
var fd = _b.b;
var revfd = _b.r;
var rev = new u16(32768);
for (i = 0; i < 32768; ++i) {
  x = (i & 43690) >> 1 | (i & 21845) << 1;
  x = (x & 52428) >> 2 | (x & 13107) << 2;
  x = (x & 61680) >> 4 | (x & 3855) << 4;
  rev[i] = ((x & 65280) >> 8 | (x & 255) << 8) >> 1;
}
var x;
var i;
var hMap = (function(cd, mb, r) {
  var s = cd.length;
  var i2 = 0;
  var l = new u16(mb);
  for (; i2 < s; ++i2) {
    if (cd[i2])
      ++l[cd[i2] - 1];
  }
  var le = new u16(mb);
  for (i2 = 1; i2 < mb; ++i2) {
    le[i2] = le[i2 - 1] + l[i2 - 1] << 1;
  }
  var co;
  if (r) {
    co = new u16(1 << mb);
    var rvb = 15 - mb;
    for (i2 = 0; i2 < s; ++i2) {
      if (cd[i2]) {
        var sv = i2 << 4 | cd[i2];
        var r_1 = mb - cd[i2];
        var v = le[cd[i2] - 1]++ << r_1;
        for (var m = v | (1 << r_1) - 1; v <= m; ++v) {
          co[rev[v] >> rvb] = sv;
        }
      }
    }
  } else {
    co = new u16(s);
    for (i2 = 0; i2 < s; ++i2) {
      if (cd[i2]) {
        co[i2] = rev[le[cd[i2] - 1]++] >> 15 - cd[i2];
      }
    }
  }
  return co;
});
var flt = new u8(288);
for (i = 0; i < 144; ++i)
  flt[i] = 8;
var i;
for (i = 144; i < 256; ++i)
  flt[i] = 9;
var i;
for (i = 256; i < 280; ++i)
  flt[i] = 7;
var i;
for (i = 280; i < 288; ++i)
  flt[i] = 8;
var i;
var fdt = new u8(32);
for (i = 0; i < 32; ++i)
  fdt[i] = 5;
var i;
var flm = /* @__PURE__ */ hMap(flt, 9, 0);
var flrm = /* @__PURE__ */ hMap(flt, 9, 1);
var fdm = /* @__PURE__ */ hMap(fdt, 5, 0);
var fdrm = /* @__PURE__ */ hMap(fdt, 5, 1);
var max = function(a) {
  var m = a[0];
  for (var i2 = 1; i2 < a.length; ++i2) {
    if (a[i2] > m)
      m = a[i2];
  }
  return m;
};
var bits = function(d, p, m) {
  var o = p / 8 | 0;
  return (d[o] | d[o + 1] << 8) >> (p & 7) & m;
};
var bits16 = function(d, p) {
  var o = p / 8 | 0;
  return (d[o] | d[o + 1] << 8 | d[o + 2] << 16) >> (p & 7);
};
var shft = function(p) {
  return (p + 7) / 8 | 0;
};
var slc = function(v, s, e) {
  if (s == null || s < 0)
    s = 0;
  if (e == null || e > v.length)
    e = v.length;
  return new u8(v.subarray(s, e));
};
var ec = [
  "unexpected EOF",
  "invalid block type",
  "invalid length/literal",
  "invalid distance",
  "stream finished",
  "no stream handler",
  ,
  // determined by compression function
  "no callback",
  "invalid UTF-8 data",
  "invalid extra field",
  "date not in range 1980-2099",
  "filename too long",
  "stream finishing",
  "invalid zip data",
  // determined by unknown compression method
  "comment too long"
];
var err = function(ind, msg, nt) {
  var e = new Error(msg || ec[ind]);
  e.code = ind;
  if (Error.captureStackTrace)
    Error.captureStackTrace(e, err);
  if (!nt)
    throw e;
  return e;
};
var inflt = function(dat, st, buf, dict) {
  var sl = dat.length, dl = dict ? dict.length : 0, tbts = sl * 8;
  var noBuf = !buf, fst = st.i;
  var resize = noBuf || fst != 2;
  var final = st.f || 0, pos = st.p || 0, bt = st.b || 0, lm = st.l, dm = st.d, lbt = st.m, dbt = st.n;
  if (!sl || final && !lm)
    return noBuf ? new u8(0) : buf.subarray(0, st.b || 0);
  if (noBuf)
    buf = new u8(sl * 3);
  var cbuf = function(l2) {
    var bl = buf.length;
    if (l2 > bl) {
      var nbuf = new u8(Math.max(bl * 2, l2));
      nbuf.set(buf);
      buf = nbuf;
    }
  };
  do {
    if (!lm) {
      final = bits(dat, pos, 1);
      var type = bits(dat, pos + 1, 3);
      pos += 3;
      if (!type) {
        var s = shft(pos) + 4, l = dat[s - 4] | dat[s - 3] << 8, t = s + l;
        if (t > sl) {
          if (fst)
            err(0);
          break;
        }
        if (resize)
          cbuf(bt + l);
        buf.set(dat.subarray(s, Math.min(t, s + buf.length - bt)), bt);
        st.b = bt += l, st.p = pos = t * 8, st.f = final;
        continue;
      } else if (type == 1)
        lm = flrm, dm = fdrm, lbt = 9, dbt = 5;
      else if (type == 2) {
        var hLit = bits(dat, pos, 31) + 257, hcLen = bits(dat, pos + 10, 15) + 4;
        var tl = hLit + bits(dat, pos + 5, 31) + 1;
        pos += 14;
        var ldt = new u8(tl);
        var clt = new u8(19);
        for (var i2 = 0; i2 < hcLen; ++i2) {
          clt[clim[i2]] = bits(dat, pos + i2 * 3, 7);
        }
        pos += hcLen * 3;
        var clb = max(clt), clbmsk = (1 << clb) - 1;
        var clm = hMap(clt, clb, 1);
        for (var i2 = 0; i2 < tl; ) {
          var r = clm[bits(dat, pos, clbmsk)];
          pos += r & 15;
          var s = r >> 4;
          if (s < 16) {
            ldt[i2++] = s;
          } else {
            var c = 0, n = 0;
            if (s == 16)
              n = 3 + bits(dat, pos, 3), pos += 2, c = ldt[i2 - 1];
            else if (s == 17)
              n = 3 + bits(dat, pos, 7), pos += 3;
            else if (s == 18)
              n = 11 + bits(dat, pos, 127), pos += 7;
            while (n--)
              ldt[i2++] = c;
          }
        }
        var lt = ldt.subarray(0, hLit), dt = ldt.subarray(hLit);
        lbt = max(lt);
        dbt = max(dt);
        lm = hMap(lt, lbt, 1);
        dm = hMap(dt, dbt, 1);
      } else
        err(1);
      if (pos > tbts) {
        if (fst)
          err(0);
        break;
      }
    }
    if (resize)
      cbuf(bt + 131072);
    var lms = (1 << lbt) - 1, dms = (1 << dbt) - 1;
    var lpos = pos;
    for (; ; lpos = pos) {
      var c = lm[bits16(dat, pos) & lms], sym = c >> 4;
      pos += c & 15;
      if (pos > tbts) {
        if (fst)
          err(0);
        break;
      }
      if (!c)
        err(2);
      if (sym < 256)
        buf[bt++] = sym;
      else if (sym == 256) {
        lpos = pos, lm = null;
        break;
      } else {
        var add = sym - 254;
        if (sym > 264) {
          var i2 = sym - 257, b = fleb[i2];
          add = bits(dat, pos, (1 << b) - 1) + fl[i2];
          pos += b;
        }
        var d = dm[bits16(dat, pos) & dms], dsym = d >> 4;
        if (!d)
          err(3);
        pos += d & 15;
        var dt = fd[dsym];
        if (dsym > 3) {
          var b = fdeb[dsym];
          dt += bits16(dat, pos) & (1 << b) - 1, pos += b;
        }
        if (pos > tbts) {
          if (fst)
            err(0);
          break;
        }
        if (resize)
          cbuf(bt + 131072);
        var end = bt + add;
        if (bt < dt) {
          var shift = dl - dt, dend = Math.min(dt, end);
          if (shift + bt < 0)
            err(3);
          for (; bt < dend; ++bt)
            buf[bt] = dict[shift + bt];
        }
        for (; bt < end; ++bt)
          buf[bt] = buf[bt - dt];
      }
    }
    st.l = lm, st.p = lpos, st.b = bt, st.f = final;
    if (lm)
      final = 1, st.m = lbt, st.d = dm, st.n = dbt;
  } while (!final && (resize || bt < buf.length));
  return bt != buf.length && noBuf ? slc(buf, 0, bt) : buf.subarray(0, bt);
};
var wbits = function(d, p, v) {
  v <<= p & 7;
  var o = p / 8 | 0;
  d[o] |= v;
  d[o + 1] |= v >> 8;
};
var wbits16 = function(d, p, v) {
  v <<= p & 7;
  var o = p / 8 | 0;
  d[o] |= v;
  d[o + 1] |= v >> 8;
  d[o + 2] |= v >> 16;
};
var hTree = function(d, mb) {
  var t = [];
  for (var i2 = 0; i2 < d.length; ++i2) {
    if (d[i2])
      t.push({ s: i2, f: d[i2] });
  }
  var s = t.length;
  var t2 = t.slice();
  if (s <= 1) {
    var c = s && t[0].s;
    var v = new u8(c + 1);
    v[c] = 1;
    return { t: v, l: 1 };
  }
  t.sort(function(a, b) {
    return a.f - b.f;
  });
  t.push({ s: -1, f: 25001 });
  var l = t[0], r = t[1], i0 = 0, i1 = 1, i22 = 2;
  t[0] = { s: -1, f: l.f + r.f, l, r };
  while (i1 != s - 1) {
    l = t[t[i0].f < t[i22].f ? i0++ : i22++];
    r = t[i0 != i1 && t[i0].f < t[i22].f ? i0++ : i22++];
    t[i1++] = { s: -1, f: l.f + r.f, l, r };
  }
  var maxSym = t2[0].s;
  for (var i2 = 1; i2 < s; ++i2) {
    if (t2[i2].s > maxSym)
      maxSym = t2[i2].s;
  }
  var tr = new u16(maxSym + 1);
  var mbt = ln(t[i1 - 1], tr, 0);
  if (mbt > mb) {
    var i2 = 0, dt = 0;
    var lft = mbt - mb, cst = 1 << lft;
    t2.sort(function(a, b) {
      return tr[b.s] - tr[a.s] || a.f - b.f;
    });
    for (; i2 < s; ++i2) {
      var i2_1 = t2[i2].s;
      if (tr[i2_1] > mb) {
        dt += cst - (1 << mbt - tr[i2_1]);
        tr[i2_1] = mb;
      } else
        break;
    }
    dt >>= lft;
    while (dt > 0) {
      var i2_2 = t2[i2].s;
      if (tr[i2_2] < mb)
        dt -= 1 << mb - tr[i2_2]++ - 1;
      else
        ++i2;
    }
    for (; i2 >= 0 && dt; --i2) {
      var i2_3 = t2[i2].s;
      if (tr[i2_3] == mb) {
        --tr[i2_3];
        ++dt;
      }
    }
    mbt = mb;
  }
  return { t: new u8(tr), l: mbt };
};
var ln = function(n, l, d) {
  return n.s == -1 ? Math.max(ln(n.l, l, d + 1), ln(n.r, l, d + 1)) : l[n.s] = d;
};
var lc = function(c) {
  var s = c.length;
  while (s && !c[--s])
    ;
  var cl = new u16(++s);
  var cli = 0, cln = c[0], cls = 1;
  var w = function(v) {
    cl[cli++] = v;
  };
  for (var i2 = 1; i2 <= s; ++i2) {
    if (c[i2] == cln && i2 != s)
      ++cls;
    else {
      if (!cln && cls > 2) {
        for (; cls > 138; cls -= 138)
          w(32754);
        if (cls > 2) {
          w(cls > 10 ? cls - 11 << 5 | 28690 : cls - 3 << 5 | 12305);
          cls = 0;
        }
      } else if (cls > 3) {
        w(cln), --cls;
        for (; cls > 6; cls -= 6)
          w(8304);
        if (cls > 2)
          w(cls - 3 << 5 | 8208), cls = 0;
      }
      while (cls--)
        w(cln);
      cls = 1;
      cln = c[i2];
    }
  }
  return { c: cl.subarray(0, cli), n: s };
};
var clen = function(cf, cl) {
  var l = 0;
  for (var i2 = 0; i2 < cl.length; ++i2)
    l += cf[i2] * cl[i2];
  return l;
};
var wfblk = function(out, pos, dat) {
  var s = dat.length;
  var o = shft(pos + 2);
  out[o] = s;
  out[o + 1] = s >> 8;
  out[o + 2] = out[o] ^ 255;
  out[o + 3] = out[o + 1] ^ 255;
  for (var i2 = 0; i2 < s; ++i2)
    out[o + i2 + 4] = dat[i2];
  return (o + 4 + s) * 8;
};
var wblk = function(dat, out, final, syms, lf, df, eb, li, bs, bl, p) {
  wbits(out, p++, final);
  ++lf[256];
  var _a2 = hTree(lf, 15), dlt = _a2.t, mlb = _a2.l;
  var _b2 = hTree(df, 15), ddt = _b2.t, mdb = _b2.l;
  var _c = lc(dlt), lclt = _c.c, nlc = _c.n;
  var _d = lc(ddt), lcdt = _d.c, ndc = _d.n;
  var lcfreq = new u16(19);
  for (var i2 = 0; i2 < lclt.length; ++i2)
    ++lcfreq[lclt[i2] & 31];
  for (var i2 = 0; i2 < lcdt.length; ++i2)
    ++lcfreq[lcdt[i2] & 31];
  var _e = hTree(lcfreq, 7), lct = _e.t, mlcb = _e.l;
  var nlcc = 19;
  for (; nlcc > 4 && !lct[clim[nlcc - 1]]; --nlcc)
    ;
  var flen = bl + 5 << 3;
  var ftlen = clen(lf, flt) + clen(df, fdt) + eb;
  var dtlen = clen(lf, dlt) + clen(df, ddt) + eb + 14 + 3 * nlcc + clen(lcfreq, lct) + 2 * lcfreq[16] + 3 * lcfreq[17] + 7 * lcfreq[18];
  if (bs >= 0 && flen <= ftlen && flen <= dtlen)
    return wfblk(out, p, dat.subarray(bs, bs + bl));
  var lm, ll, dm, dl;
  wbits(out, p, 1 + (dtlen < ftlen)), p += 2;
  if (dtlen < ftlen) {
    lm = hMap(dlt, mlb, 0), ll = dlt, dm = hMap(ddt, mdb, 0), dl = ddt;
    var llm = hMap(lct, mlcb, 0);
    wbits(out, p, nlc - 257);
    wbits(out, p + 5, ndc - 1);
    wbits(out, p + 10, nlcc - 4);
    p += 14;
    for (var i2 = 0; i2 < nlcc; ++i2)
      wbits(out, p + 3 * i2, lct[clim[i2]]);
    p += 3 * nlcc;
    var lcts = [lclt, lcdt];
    for (var it = 0; it < 2; ++it) {
      var clct = lcts[it];
      for (var i2 = 0; i2 < clct.length; ++i2) {
        var len = clct[i2] & 31;
        wbits(out, p, llm[len]), p += lct[len];
        if (len > 15)
          wbits(out, p, clct[i2] >> 5 & 127), p += clct[i2] >> 12;
      }
    }
  } else {
    lm = flm, ll = flt, dm = fdm, dl = fdt;
  }
  for (var i2 = 0; i2 < li; ++i2) {
    var sym = syms[i2];
    if (sym > 255) {
      var len = sym >> 18 & 31;
      wbits16(out, p, lm[len + 257]), p += ll[len + 257];
      if (len > 7)
        wbits(out, p, sym >> 23 & 31), p += fleb[len];
      var dst = sym & 31;
      wbits16(out, p, dm[dst]), p += dl[dst];
      if (dst > 3)
        wbits16(out, p, sym >> 5 & 8191), p += fdeb[dst];
    } else {
      wbits16(out, p, lm[sym]), p += ll[sym];
    }
  }
  wbits16(out, p, lm[256]);
  return p + ll[256];
};
var deo = /* @__PURE__ */ new i32([65540, 131080, 131088, 131104, 262176, 1048704, 1048832, 2114560, 2117632]);
var et = /* @__PURE__ */ new u8(0);
var dflt = function(dat, lvl, plvl, pre, post, st) {
  var s = st.z == null ? dat.length : st.z;
  var o = new u8(pre + s + 5 * (1 + Math.ceil(s / 7e3)) + post);
  var w = o.subarray(pre, o.length - post);
  var lst = st.l;
  var pos = (st.r || 0) & 7, wi = st.w || 0;
  if (lvl) {
    if (pos)
      w[0] = st.r >> 3;
    var opt = deo[lvl - 1];
    var n = opt >> 13, c = opt & 8191;
    var msk_1 = (1 << plvl) - 1;
    var prev = st.p || new u16(32768), head = st.h || new u16(msk_1 + 1);
    var bs1_1 = Math.ceil(plvl / 3), bs2_1 = 2 * bs1_1;
    var hsh = function(i3) {
      return (dat[i3] ^ dat[i3 + 1] << bs1_1 ^ dat[i3 + 2] << bs2_1) & msk_1;
    };
    var syms = new i32(25e3);
    var lf = new u16(288), df = new u16(32);
    var lc_1 = 0, eb = 0, i2 = st.i || 0, li = 0, bs = wi;
    for (; i2 + 2 < s; ++i2) {
      var hv = hsh(i2);
      var imod = i2 & 32767, pimod = head[hv];
      prev[imod] = pimod;
      head[hv] = imod;
      if (wi <= i2) {
        var rem = s - i2;
        if ((lc_1 > 7e3 || li > 24576) && (rem > 423 || !lst)) {
          pos = wblk(dat, w, 0, syms, lf, df, eb, li, bs, i2 - bs, pos);
          li = lc_1 = eb = 0, bs = i2;
          for (var j = 0; j < 286; ++j)
            lf[j] = 0;
          for (var j = 0; j < 30; ++j)
            df[j] = 0;
        }
        var l = 2, d = 0, ch_1 = c, dif = imod - pimod & 32767;
        if (rem > 2 && hv == hsh(i2 - dif)) {
          var maxn = Math.min(n, rem) - 1;
          var maxd = Math.min(32767, i2);
          var ml = Math.min(258, rem);
          while (dif <= maxd && --ch_1 && imod != pimod) {
            if (dat[i2 + l] == dat[i2 + l - dif]) {
              var nl = 0;
              for (; nl < ml && dat[i2 + nl] == dat[i2 + nl - dif]; ++nl)
                ;
              if (nl > l) {
                l = nl, d = dif;
                if (nl > maxn)
                  break;
                var mmd = Math.min(dif, nl - 2);
                var md = 0;
                for (var j = 0; j < mmd; ++j) {
                  var ti = i2 - dif + j & 32767;
                  var pti = prev[ti];
                  var cd = ti - pti & 32767;
                  if (cd > md)
                    md = cd, pimod = ti;
                }
              }
            }
            imod = pimod, pimod = prev[imod];
            dif += imod - pimod & 32767;
          }
        }
        if (d) {
          syms[li++] = 268435456 | revfl[l] << 18 | revfd[d];
          var lin = revfl[l] & 31, din = revfd[d] & 31;
          eb += fleb[lin] + fdeb[din];
          ++lf[257 + lin];
          ++df[din];
          wi = i2 + l;
          ++lc_1;
        } else {
          syms[li++] = dat[i2];
          ++lf[dat[i2]];
        }
      }
    }
    for (i2 = Math.max(i2, wi); i2 < s; ++i2) {
      syms[li++] = dat[i2];
      ++lf[dat[i2]];
    }
    pos = wblk(dat, w, lst, syms, lf, df, eb, li, bs, i2 - bs, pos);
    if (!lst) {
      st.r = pos & 7 | w[pos / 8 | 0] << 3;
      pos -= 7;
      st.h = head, st.p = prev, st.i = i2;
    }
  } else {
    var z = Math.max(s, wi + lst);
    for (var i2 = wi; i2 < z; i2 += 65535) {
      var e = i2 + 65535;
      if (e >= s) {
        w[pos / 8 | 0] = lst;
        e = s;
      }
      pos = wfblk(w, pos + 1, dat.subarray(i2, e));
    }
    st.i = s;
  }
  return slc(o, 0, pre + shft(pos) + post);
};
var dopt = function(dat, opt, pre, post, st) {
  if (!st) {
    st = { l: 1 };
    if (opt.dictionary) {
      var dict = opt.dictionary.subarray(-32768);
      var newDat = new u8(dict.length + dat.length);
      newDat.set(dict);
      newDat.set(dat, dict.length);
      dat = newDat;
      st.w = dict.length;
    }
  }
  return dflt(dat, opt.level == null ? 6 : opt.level, opt.mem == null ? st.l ? Math.ceil(Math.max(8, Math.min(13, Math.log(dat.length))) * 1.5) : 20 : 12 + opt.mem, pre, post, st);
};
function deflateSync(data, opts) {
  return dopt(data, opts || {}, 0, 0);
}
var Inflate = /* @__PURE__ */ (function() {
  function Inflate2(opts, cb) {
    if (typeof opts == "function")
      cb = opts, opts = {};
    this.ondata = cb;
    var dict = opts && opts.dictionary && opts.dictionary.subarray(-32768);
    this.s = { i: 0, b: dict ? dict.length : 0 };
    this.o = new u8(32768);
    this.p = new u8(0);
    if (dict)
      this.o.set(dict);
  }
  Inflate2.prototype.e = function(c) {
    if (!this.ondata)
      err(5);
    if (this.d)
      err(4);
    if (!this.p.length)
      this.p = c;
    else if (c.length) {
      var n = new u8(this.p.length + c.length);
      n.set(this.p), n.set(c, this.p.length), this.p = n;
    }
  };
  Inflate2.prototype.c = function(final) {
    this.s.i = +(this.d = final || false);
    var bts = this.s.b;
    var dt = inflt(this.p, this.s, this.o);
    this.ondata(slc(dt, bts, this.s.b), this.d);
    this.o = new u8(dt.buffer, dt.byteOffset);
    if (this.s.b > 262144) {
      var w = this.o.subarray(this.s.b - 32768, this.s.b);
      if (this.o.length > 1048575)
        this.o = new u8(524288);
      this.o.set(w), this.s.b = 32768;
    }
    this.p = slc(this.p, this.s.p / 8 | 0), this.s.p &= 7;
  };
  Inflate2.prototype.push = function(chunk, final) {
    this.e(chunk), this.c(final);
  };
  return Inflate2;
})();
var td = typeof TextDecoder != "undefined" && /* @__PURE__ */ new TextDecoder();
var tds = 0;
try {
  td.decode(et, { stream: true });
  tds = 1;
} catch (e) {
}

// web/playground/storage.js
var LONGEST_SHARED = 1 << 20;
var PIECE_BYTES = 1024;
function recall(key) {
  try {
    return localStorage.getItem(`wyn:${key}`);
  } catch {
    return null;
  }
}
function keep(key, value) {
  try {
    if (value === null) localStorage.removeItem(`wyn:${key}`);
    else localStorage.setItem(`wyn:${key}`, value);
    return true;
  } catch {
    return false;
  }
}
function linkTo(path2, text) {
  const bytes = deflateSync(new TextEncoder().encode(text));
  const code = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return new URL(`#${new URLSearchParams({ path: path2, code })}`, location.href).href;
}
function readLink() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const code = fields.get("code");
  if (code === null) return null;
  const decoder = new TextDecoder();
  let text = "";
  const inflater = new Inflate((bytes) => {
    text += decoder.decode(bytes, { stream: true });
  });
  try {
    const bytes = Uint8Array.from(atob(code), (letter) => letter.charCodeAt(0));
    for (let at = 0; at < bytes.length && text.length <= LONGEST_SHARED; at += PIECE_BYTES)
      inflater.push(bytes.subarray(at, at + PIECE_BYTES), at + PIECE_BYTES >= bytes.length);
  } catch {
    throw new Error("the program in this link is damaged: was all of the link copied?");
  }
  if (text.length > LONGEST_SHARED) throw new Error("the program in this link is over 1 MiB");
  return { path: fields.get("path") ?? "", text };
}

// web/playground/index.js
var PAUSE_MILLISECONDS = 120;
var FIRST = "tutorial/picture.wyn";
var SHARED = "shared.wyn";
var { keywords, files } = await (await fetch("examples/index.json")).json();
var menu = (
  /** @type {HTMLSelectElement} */
  find("#examples")
);
var compiler = new Compiler();
var stage = new Stage(compiler);
var editor = new Editor(find("#editor"), keywords, {
  edited,
  run,
  describe: (offset) => compiler.ask("hover", path, editor.text, offset)
});
var path = FIRST;
var view = "result";
var isLive = true;
var isWorking = false;
var latest = new AbortController();
var heldKey = () => `held:${path}`;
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
function addOption(value) {
  menu.append(element("option", { value }, value.replace(/^testfiles\/|\.wyn$/g, "")));
}
function openLink() {
  const shared = readLink();
  if (!shared) return false;
  const folder = Object.hasOwn(files, shared.path) ? shared.path.replace(/[^/]*$/, "") : "";
  let [name, count] = [SHARED, 1];
  while ((recall(`text:${folder}${name}`) ?? shared.text) !== shared.text)
    name = SHARED.replace(".", `-${++count}.`);
  path = folder + name;
  files[path] = shared.text;
  keep(heldKey(), "yes");
  if (keep(`text:${path}`, shared.text))
    history.replaceState(null, "", location.pathname + location.search);
  keep("shared", JSON.stringify([.../* @__PURE__ */ new Set([...sharedPaths(), path])]));
  open(path);
  setLive(false);
  return true;
}
function sharedPaths() {
  return JSON.parse(recall("shared") ?? "[]");
}
function setLive(live) {
  isLive = live;
  find("#held").hidden = live;
}
function edited() {
  keep(
    `text:${path}`,
    editor.text === files[path] && !sharedPaths().includes(path) ? null : editor.text
  );
  refresh();
}
function run() {
  keep(heldKey(), null);
  setLive(true);
  refresh();
}
async function refresh() {
  latest.abort();
  if (isWorking) return;
  [isWorking, document.body.ariaBusy] = [true, "true"];
  while (latest.signal.aborted) {
    latest = new AbortController();
    await update(path, editor.text, latest.signal).then(
      () => setProblem("build"),
      (error) => latest.signal.aborted || setProblem("build", error.message)
    );
  }
  [isWorking, document.body.ariaBusy] = [false, "false"];
}
async function update(path2, text, signal) {
  const { problems: problems2, draws, computes } = await compiler.ask("check", path2, text);
  find("#loading").hidden = true;
  const isValid = draws !== void 0;
  if (!isValid && !signal.aborted)
    await new Promise((resume) => {
      signal.onabort = resume;
      setTimeout(resume, PAUSE_MILLISECONDS);
    });
  signal.throwIfAborted();
  editor.mark(problems2);
  if (!isValid) throw new CompileError(problems2);
  if (view !== "result")
    find("#listing").textContent = await compiler.ask("show", path2, text, view);
  if (!isLive) return;
  if (!draws && !computes) throw new Error("There is no `entry` to run.");
  const key = heldKey();
  keep(key, "yes");
  try {
    await stage.show(path2, text, { draws, computes }, signal);
  } catch (error) {
    if (error instanceof CompileError && text === editor.text) editor.mark(error.problems);
    throw error;
  } finally {
    if (isLive) keep(key, null);
    else stage.stop();
  }
}
for (const name of [...Object.keys(files).filter((x2) => !x2.includes("/lib/")), ...sharedPaths()])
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
  const field = (
    /** @type {HTMLInputElement} */
    find("#link")
  );
  [field.value, field.hidden] = [linkTo(path, editor.text), false];
  field.select();
  navigator.clipboard?.writeText(field.value).catch(() => {
  });
};
find("#views").onchange = ({ target }) => {
  view = /** @type {HTMLInputElement} */
  target.value;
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
