// CodeMirror, set up for Wyn.

import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import {
  bracketMatching,
  HighlightStyle,
  StreamLanguage,
  syntaxHighlighting,
} from "@codemirror/language";
import { lintGutter, lintKeymap, setDiagnostics } from "@codemirror/lint";
import { EditorState } from "@codemirror/state";
import { EditorView, hoverTooltip, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { element } from "../page/dom.js";

/** @import { Problem } from "../compiler/index.js" */
/** @typedef {{ from: number, to: number, code: string, prose: string }} Description */

/** @type {[RegExp, string][]} */
const TOKENS = [
  [/--.*/, "comment"],
  [/"[^"]*"/, "string"],
  [/#\[\w*|#\w+/, "meta"],
  [/\d\w*(\.\d\w*)?([+-](?<=[eE].)\d\w*)?/, "number"],
  [/((vec\d|mat\d(x\d)?)?([iuf](8|16|32|64)|bool))(?![\w'])/, "typeName"],
];
const COLOURS = HighlightStyle.define([
  { tag: tags.comment, color: "#9aa0ab" },
  { tag: tags.keyword, color: "#c9a0ff" },
  { tag: [tags.number, tags.string], color: "#f2c078" },
  { tag: tags.typeName, color: "#7fd6c2" },
  { tag: tags.meta, color: "#8ab4ff" },
]);

/** @param {string[]} keywords */
function language(keywords) {
  return StreamLanguage.define({
    languageData: { commentTokens: { line: "--" } },
    token(stream) {
      const found = TOKENS.find(([pattern]) => stream.match(pattern));
      if (found) return found[1];
      if (!stream.match(/[A-Za-z_][\w']*/)) stream.next();
      return keywords.includes(stream.current()) ? "keyword" : null;
    },
  });
}

export class Editor {
  #view;
  #extensions;

  /**
   * Tab is left to move the focus.
   * @param {HTMLElement} parent
   * @param {string[]} keywords
   * @param {{ edited: () => void, run: () => void,
   *   describe: (offset: number) => Promise<Description | undefined> }} page
   */
  constructor(parent, keywords, { edited, run, describe }) {
    const runKey = { key: "Mod-Enter", run: () => run() ?? true };
    this.#extensions = [
      ...[lineNumbers(), lintGutter(), history(), bracketMatching()],
      ...[language(keywords), syntaxHighlighting(COLOURS), EditorView.theme({}, { dark: true })],
      keymap.of([runKey, ...defaultKeymap, ...historyKeymap, ...lintKeymap]),
      EditorView.contentAttributes.of({ "aria-label": "The program" }),
      EditorView.updateListener.of(({ docChanged }) => docChanged && edited()),
      hoverTooltip(async (_, offset) => {
        const found = await describe(offset);
        if (!found) return null;
        const dom = element(
          "div",
          { className: "type" },
          element("pre", {}, found.code),
          found.prose,
        );
        return { pos: found.from, end: found.to, above: true, create: () => ({ dom }) };
      }),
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
  mark(problems) {
    this.#view.dispatch(setDiagnostics(this.#view.state, problems));
  }
}
