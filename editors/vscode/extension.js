const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const server = { command: workspace.getConfiguration("wyn").get("path"), args: ["lsp"] };
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "wyn" }));
  client = new LanguageClient("wyn", "Wyn", server, { documentSelector });
  return client.start();
};

exports.deactivate = () => client?.stop();
