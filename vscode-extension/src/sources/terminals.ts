/** Reads what commands and tasks print in the integrated terminal. */

import * as vscode from "vscode";
import { printedBy } from "../output/printed";
import type { Execution } from "../output/relay";
import { activationAfter } from "../python/activation";
import type { Runs } from "./runs";

const REMEMBERED_COMMANDS = 100;

interface History {
  readonly commands: readonly string[];
  /** The command that activated its environment. */
  readonly activation: string | undefined;
  isBusy: boolean;
}

export class Terminals implements vscode.Disposable {
  private readonly executions = new WeakMap<vscode.TerminalShellExecution, Execution>();
  private readonly histories = new WeakMap<vscode.Terminal, History>();
  /** By command, newest last. It outlives the terminals. */
  private readonly activations = new Map<string, string>();
  private readonly subscription = vscode.Disposable.from(
    vscode.window.onDidStartTerminalShellExecution((event) => this.onStart(event)),
    vscode.window.onDidEndTerminalShellExecution((event) => this.onEnd(event)),
  );

  constructor(private readonly runs: Runs) {}

  dispose(): void {
    this.subscription.dispose();
  }

  /** Whether it has run a command, and now runs nothing. */
  isIdle(terminal: vscode.Terminal): boolean {
    return this.histories.get(terminal)?.isBusy === false;
  }

  /** The terminals that have run this command and now run nothing. */
  idleAfter(command: string): vscode.Terminal[] {
    return vscode.window.terminals.filter(
      (one) => this.isIdle(one) && this.histories.get(one)?.commands.includes(command),
    );
  }

  /** The command that had activated the environment in which this one last ran. */
  activationFor(command: string): string | undefined {
    return this.activations.get(command);
  }

  activationIn(terminal: vscode.Terminal): string | undefined {
    return this.histories.get(terminal)?.activation;
  }

  private remember(command: string, terminal: vscode.Terminal): void {
    const earlier = this.histories.get(terminal);
    const commands = [...(earlier?.commands.slice(-REMEMBERED_COMMANDS) ?? []), command];
    const activation = activationAfter(earlier?.activation, command);
    this.histories.set(terminal, { commands, activation, isBusy: true });
    this.activations.delete(command);
    if (activation !== undefined) {
      this.activations.set(command, activation);
    }
    for (const oldest of [...this.activations.keys()].slice(0, -REMEMBERED_COMMANDS)) {
      this.activations.delete(oldest);
    }
  }

  private onStart({ terminal, execution }: vscode.TerminalShellExecutionStartEvent): void {
    const command = execution.commandLine.value.trim();
    this.remember(command, terminal);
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
    this.runs.read(outputOf(freeing(execution.read()), run.command, execution.cwd), run);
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

/**
 * VS Code's stream keeps every chunk until its command ends, which for training can be days, and
 * has no way to let one go. Each reader has a stream of its own, so we blank those that we have read.
 */
async function* freeing(stream: AsyncIterable<string>): AsyncGenerator<string> {
  const kept = (stream as { _results?: unknown })._results;
  let index = 0;
  for await (const chunk of stream) {
    // The list is private, so it is touched only if it holds what we expect.
    if (Array.isArray(kept) && kept[index] === chunk) {
      kept[index] = "";
    }
    index += 1;
    yield chunk;
  }
}

/** It goes on draining, or VS Code would keep the rest of the output in memory. */
async function* outputOf(
  chunks: AsyncIterable<string>,
  command = "",
  cwd?: vscode.Uri,
): AsyncGenerator<string> {
  const whole = cwd && (await printedBy(command, cwd.fsPath));
  if (whole !== undefined) {
    yield whole;
  }
  for await (const chunk of chunks) {
    if (whole === undefined && isReadingOn()) {
      yield chunk;
    }
  }
}
