// The part of @vscode/python-extension's API that torchpit uses.

const vscode = require("vscode");

exports.activate = () => ({
  environments: {
    getActiveEnvironmentPath: (folder) => ({
      path: vscode.workspace.getConfiguration("python", folder).get("selected"),
    }),
    resolveEnvironment: async ({ path }) =>
      path ? { executable: { uri: vscode.Uri.file(path) } } : undefined,
    onDidChangeActiveEnvironmentPath: (listener) =>
      vscode.workspace.onDidChangeConfiguration(
        (change) => change.affectsConfiguration("python.selected") && listener({}),
      ),
  },
});
