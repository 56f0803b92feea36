/** Reads what commands and tasks print in the integrated terminal. */

import * as vscode from "vscode";
import type { Execution } from "../output/relay";
import type { Runs } from "./runs";

const REMEMBERED_COMMANDS = 100;

interface History {
  readonly commands: readonly string[];
  isBusy: boolean;
}

export class Terminals implements vscode.Disposable {
  private readonly executions = new WeakMap<vscode.TerminalShellExecution, Execution>();
  private readonly histories = new WeakMap<vscode.Terminal, History>();
  private readonly subscription = vscode.Disposable.from(
    vscode.window.onDidStartTerminalShellExecution((event) => this.onStart(event)),
    vscode.window.onDidEndTerminalShellExecution((event) => this.onEnd(event)),
  );

  constructor(private readonly runs: Runs) {}

  dispose(): void {
    this.subscription.dispose();
  }

  /** The terminals that have run this command and now run nothing. */
  idleAfter(command: string): vscode.Terminal[] {
    return vscode.window.terminals.filter((terminal) => {
      const history = this.histories.get(terminal);
      return history?.commands.includes(command) && !history.isBusy;
    });
  }

  private onStart({ terminal, execution }: vscode.TerminalShellExecutionStartEvent): void {
    const command = execution.commandLine.value.trim();
    const earlier = this.histories.get(terminal)?.commands.slice(-REMEMBERED_COMMANDS) ?? [];
    this.histories.set(terminal, { commands: [...earlier, command], isBusy: true });
    if (!isReadingOn()) {
      return;
    }
    // A guess from the screen, such as a task's banner, must never be run again.
    const isGuess =
      execution.commandLine.confidence === vscode.TerminalShellExecutionCommandLineConfidence.Low;
    const run = this.runs.describe({
      cwd: execution.cwd?.toString(),
      ...(isGuess ? { title: command } : { command }),
    });
    this.executions.set(execution, run);
    // VS Code replays nothing, so `read` must be called before any `await`.
    this.runs.read(whileReadingIsOn(execution.read()), run);
  }

  private onEnd({ terminal, execution, exitCode }: vscode.TerminalShellExecutionEndEvent): void {
    const history = this.histories.get(terminal);
    if (history !== undefined) {
      history.isBusy = false;
    }
    const run = this.executions.get(execution);
    if (run !== undefined && exitCode === 0) {
      this.runs.succeeded(run);
    }
  }
}

function isReadingOn(): boolean {
  return vscode.workspace.getConfiguration("torchpit").get("readTerminal", true);
}

/** It goes on draining, or VS Code would keep the rest of the output in memory. */
async function* whileReadingIsOn(chunks: AsyncIterable<string>): AsyncGenerator<string> {
  for await (const chunk of chunks) {
    if (isReadingOn()) {
      yield chunk;
    }
  }
}
