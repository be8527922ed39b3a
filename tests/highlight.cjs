// Reads a JSON list of texts, and prints each one's tokens as [text, innermost scope].
const fs = require("node:fs");
const oniguruma = require("vscode-oniguruma");
const textmate = require("vscode-textmate");

const path = process.argv[2];
const wasm = fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm"));
const registry = new textmate.Registry({
  onigLib: oniguruma.loadWASM(wasm).then(() => oniguruma),
  loadGrammar: async () => textmate.parseRawGrammar(fs.readFileSync(path, "utf8"), path),
});

registry.loadGrammar("source.wyn").then((grammar) => {
  const tokensOf = (text) => {
    let state = textmate.INITIAL;
    return text.split("\n").flatMap((line) => {
      const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
      state = ruleStack;
      return tokens.map((each) => [line.slice(each.startIndex, each.endIndex), each.scopes.at(-1)]);
    });
  };
  console.log(JSON.stringify(JSON.parse(fs.readFileSync(0, "utf8")).map(tokensOf)));
});
