import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { Server } from "./server";
import { type Execution, Relay } from "./terminal/relay";

let running: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("torchpit", { log: true });
  const server = new Server(context.extensionPath, log);
  const relay = new Relay(server);
  const runs = new WeakMap<vscode.TerminalShellExecution, Execution>();
  running = server;

  const startFor = (document: vscode.TextDocument) => {
    if (server.serves(document)) {
      server.start();
    }
  };

  context.subscriptions.push(
    log,
    vscode.window.onDidStartTerminalShellExecution(({ execution }) => {
      // VS Code replays nothing, so `read` must be called before any `await`.
      const run = {
        id: randomUUID(),
        cwd: execution.cwd?.toString(),
        command: execution.commandLine.value,
      };
      runs.set(execution, run);
      relay
        .follow(execution.read(), run)
        .catch((error) => log.error("Could not read a terminal's output:", error));
    }),
    vscode.window.onDidEndTerminalShellExecution(({ execution, exitCode }) => {
      const run = runs.get(execution);
      if (run !== undefined && exitCode === 0) {
        void server.reportSuccess(run);
      }
    }),
    vscode.workspace.onDidOpenTextDocument(startFor),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("torchpit.interpreter")) {
        server.restart();
      }
    }),
    vscode.workspace.onDidGrantWorkspaceTrust(() => server.restart()),
  );
  vscode.workspace.textDocuments.forEach(startFor);
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
