/** Runs a crashed command again with more environment variables, once the user has read it. */

import * as vscode from "vscode";
import { assignments, isAllVisible } from "../output/text";
import { activates } from "../python/activation";
import { hasPythonExtension } from "../python/discovery";
import type { Terminals } from "../sources/terminals";

const SHELL_PATIENCE_MS = 15_000;
const ACTIVATION_PATIENCE_MS = 5_000;

export interface Rerun {
  readonly command: string;
  readonly cwd: string | null;
  readonly variables: Readonly<Record<string, string>>;
}

export async function rerun({ command, cwd, variables }: Rerun, known: Terminals): Promise<void> {
  const folder = cwd === null ? undefined : vscode.Uri.parse(cwd);
  const setting = assignments(variables);
  const same = takesPrefix(command) ? await idleIn(folder, known.idleAfter(command)) : undefined;
  const before = same ? undefined : known.activationFor(command);
  const activation = before && isAllVisible(before) ? before : undefined;
  const unsaved = vscode.workspace.textDocuments.filter(
    ({ isDirty, uri }) => isDirty && uri.scheme === "file",
  );
  const names = unsaved.map(({ uri }) => vscode.workspace.asRelativePath(uri)).join(", ");
  const detail = [
    [activation, command].filter(Boolean).join("\n"),
    folder && `in ${folder.fsPath}`,
    names && `Unsaved: ${names}`,
  ];
  const choice = await vscode.window.showWarningMessage(
    `Run this command with ${setting}?`,
    { modal: true, detail: detail.filter(Boolean).join("\n\n") },
    names ? "Save and Run" : "Run",
  );
  if (choice === undefined) {
    return;
  }
  if ((await Promise.all(unsaved.map((document) => document.save()))).includes(false)) {
    return; // VS Code has said why
  }
  // The terminal in which it crashed has the user's environment activated, and a new one may not.
  if (same && known.idleAfter(command).includes(same)) {
    run(`${setting} ${command}`, same);
    return;
  }
  const terminal = vscode.window.createTerminal({ name: setting, cwd: folder, env: variables });
  terminal.show();
  if (await prepare(terminal, activation, known)) {
    run(command, terminal);
  } else if (vscode.window.terminals.includes(terminal)) {
    void vscode.window.showWarningMessage(
      "torchpit could not activate the environment. Do so in the new terminal, and run the command there.",
    );
  }
}

async function idleIn(
  folder: vscode.Uri | undefined,
  terminals: readonly vscode.Terminal[],
): Promise<vscode.Terminal | undefined> {
  for (const terminal of terminals) {
    if (terminal.shellIntegration?.cwd?.fsPath === folder?.fsPath && (await hasShell(terminal))) {
      return terminal;
    }
  }
  return undefined;
}

/**
 * Gives a new terminal the environment of the crash, and tells whether that worked. The Python
 * extension types its own activation some time after the prompt, into whatever is running then.
 */
async function prepare(
  terminal: vscode.Terminal,
  activation: string | undefined,
  known: Terminals,
): Promise<boolean> {
  await atRest(terminal, hasPythonExtension() ? ACTIVATION_PATIENCE_MS : 0);
  if (activation === undefined || known.activationIn(terminal) === activation) {
    return vscode.window.terminals.includes(terminal);
  }
  if (terminal.shellIntegration === undefined) {
    return false;
  }
  const ended = atRest(terminal, SHELL_PATIENCE_MS);
  run(activation, terminal);
  return (await ended) === 0;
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

/**
 * Waits for shell integration, without which the new crash would not be read. Then waits for an
 * activation to end, and gives its exit code, or for `patience` to pass with no command running.
 */
function atRest(terminal: vscode.Terminal, patience: number): Promise<number | undefined> {
  return new Promise((resolve) => {
    let timer: NodeJS.Timeout | undefined;
    let isReady = terminal.shellIntegration !== undefined;
    const stop = (exitCode?: number) => {
      clearTimeout(timer);
      listeners.dispose();
      resolve(exitCode);
    };
    const wait = (milliseconds: number) => {
      clearTimeout(timer);
      timer = setTimeout(stop, milliseconds);
    };
    const listeners = vscode.Disposable.from(
      vscode.window.onDidChangeTerminalShellIntegration((event) => {
        if (event.terminal === terminal && !isReady) {
          isReady = true;
          wait(patience);
        }
      }),
      vscode.window.onDidStartTerminalShellExecution((event) => {
        if (event.terminal === terminal) {
          isReady = true;
          clearTimeout(timer);
        }
      }),
      vscode.window.onDidEndTerminalShellExecution(({ execution, ...event }) => {
        if (event.terminal === terminal) {
          activates(execution.commandLine.value.trim()) ? stop(event.exitCode) : wait(patience);
        }
      }),
      vscode.window.onDidCloseTerminal((closed) => closed === terminal && stop()),
    );
    wait(isReady ? patience : SHELL_PATIENCE_MS);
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
