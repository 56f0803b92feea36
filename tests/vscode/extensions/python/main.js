// The part of @vscode/python-extension's API that torchpit uses, and its activation of terminals.

const vscode = require("vscode");

const activated = new WeakSet();
vscode.window.onDidChangeTerminalShellIntegration(({ terminal, shellIntegration }) => {
  const command = vscode.workspace.getConfiguration("python").get("activation");
  if (command && !activated.has(terminal)) {
    activated.add(terminal);
    setTimeout(() => shellIntegration.executeCommand(command), 1500);
  }
});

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
