/** Runs a crashed command again with more environment variables, once the user has read it. */

import * as vscode from "vscode";
import { assignments } from "../output/text";
import type { Terminals } from "../sources/terminals";

const SHELL_PATIENCE_MS = 5_000;

export interface Rerun {
  readonly command: string;
  readonly cwd: string | null;
  readonly variables: Readonly<Record<string, string>>;
}

export async function rerun({ command, cwd, variables }: Rerun, known: Terminals): Promise<void> {
  const folder = cwd === null ? undefined : vscode.Uri.parse(cwd);
  const setting = assignments(variables);
  const choice = await vscode.window.showWarningMessage(
    `Run this command with ${setting}?`,
    { modal: true, detail: folder ? `${command}\n\nin ${folder.fsPath}` : command },
    "Run",
  );
  if (choice === undefined) {
    return;
  }
  // The terminal in which it crashed has the user's environment activated, and a new one may not.
  for (const terminal of takesPrefix(command) ? known.idleAfter(command) : []) {
    if (terminal.shellIntegration?.cwd?.fsPath === folder?.fsPath && (await hasShell(terminal))) {
      run(`${setting} ${command}`, terminal);
      return;
    }
  }
  const terminal = vscode.window.createTerminal({ name: setting, cwd: folder, env: variables });
  terminal.show();
  await shellIntegrationOf(terminal);
  run(command, terminal);
}

/** `NAME=1 a && b` sets nothing for `b`, and PowerShell has no such syntax. */
function takesPrefix(command: string): boolean {
  const isPowerShell = process.platform === "win32" || /pwsh/.test(vscode.env.shell);
  return !isPowerShell && !/&&|\|\||[;(]|(?<!\\)\n|^time /.test(command);
}

/** A task's terminal stays open after its process has ended. Signal 0 only asks. */
async function hasShell(terminal: vscode.Terminal): Promise<boolean> {
  const id = await terminal.processId;
  try {
    return id !== undefined && process.kill(id, 0);
  } catch {
    return false;
  }
}

/** Without it the new crash would not be read. */
function shellIntegrationOf(terminal: vscode.Terminal): Promise<void> {
  return new Promise((resolve) => {
    const stop = () => {
      listener.dispose();
      resolve();
    };
    const listener = vscode.window.onDidChangeTerminalShellIntegration((change) => {
      if (change.terminal === terminal) {
        stop();
      }
    });
    setTimeout(stop, SHELL_PATIENCE_MS);
  });
}

function run(command: string, terminal: vscode.Terminal): void {
  terminal.show();
  if (terminal.shellIntegration) {
    terminal.shellIntegration.executeCommand(command);
  } else {
    terminal.sendText(command);
  }
}
