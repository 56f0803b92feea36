/** Explains text that did not arrive by itself: the clipboard, a selection, a log, a terminal. */

import * as vscode from "vscode";
import { endOf } from "../output/printed";
import { thinned } from "../output/relay";
import { asNotification } from "../output/text";
import { EXPLAIN } from "../protocol";
import type { Server } from "../server";
import type { CrashView } from "../view/crashView";

const ERROR_NAME = /(?<![\w.])[\w.]{0,80}\w(?:Error|Exception)(?=: \S)/;
const ONLY_IN_PYTHON = /^(?:torch\.|RuntimeError|ValueError|IndexError)/;
// An error's message, and a worker's traceback inside it, follow the line that names it.
const KEPT_AROUND_ERROR = 100_000;

interface ErrorLink extends vscode.TerminalLink {
  readonly context: vscode.TerminalLinkContext;
}

export class Explainer implements vscode.TerminalLinkProvider<ErrorLink> {
  constructor(
    private readonly server: Server,
    private readonly view: CrashView,
  ) {}

  async clipboard(): Promise<void> {
    await this.explain(await vscode.env.clipboard.readText(), "the clipboard");
  }

  async selection(): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    await this.explain(editor?.document.getText(editor.selection) ?? "", "the selection");
  }

  /** Menus pass the file. From the palette it is the one in the active tab. */
  async file(chosen: unknown): Promise<void> {
    const tab = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
    const shown = tab instanceof vscode.TabInputText ? tab.uri : undefined;
    const uri = chosen instanceof vscode.Uri ? chosen : shown;
    if (uri === undefined) {
      void vscode.window.showInformationMessage("Open a log file first, for torchpit to read.");
      return;
    }
    await this.explain(
      await textOf(uri),
      "this file",
      vscode.workspace.getWorkspaceFolder(uri)?.uri,
    );
  }

  provideTerminalLinks(context: vscode.TerminalLinkContext): ErrorLink[] {
    const found = ERROR_NAME.exec(context.line);
    // Other languages have a `TypeError` too, and their projects should not notice torchpit.
    if (found === null || !(this.server.started || ONLY_IN_PYTHON.test(found[0]))) {
      return [];
    }
    const tooltip = "Explain with torchpit";
    return [{ startIndex: found.index, length: found[0].length, tooltip, context }];
  }

  async handleTerminalLink({ context: { terminal, line } }: ErrorLink): Promise<void> {
    terminal.show();
    const text = around(line, await activeTerminalText());
    await this.explain(text, "this error", terminal.shellIntegration?.cwd);
  }

  private async explain(log: string, source: string, cwd?: vscode.Uri): Promise<void> {
    if (log.trim() === "") {
      void vscode.window.showInformationMessage(`torchpit found no text in ${source}.`);
      return;
    }
    const { text, isCut } = await thinned(log);
    const answer = await vscode.window.withProgress(
      { location: vscode.ProgressLocation.Window, title: `torchpit is reading ${source}` },
      () => this.server.ask(EXPLAIN, { text, cwd: cwd?.toString() }),
    );
    for (const reason of answer?.withheld ?? []) {
      void vscode.window.showInformationMessage(asNotification(`torchpit: ${reason}`));
    }
    if (answer?.count === 0 && answer.withheld.length === 0) {
      const where = isCut ? `the end of ${source}. Select an earlier part to explain it` : source;
      void vscode.window.showInformationMessage(`torchpit found no PyTorch problem in ${where}.`);
    } else if (answer?.count) {
      await this.view.show();
    }
  }
}

async function textOf(uri: vscode.Uri): Promise<string> {
  try {
    return (await vscode.workspace.openTextDocument(uri)).getText();
  } catch {
    // VS Code gives extensions no file that is over 50 MB or looks binary.
    return endOf(uri.fsPath);
  }
}

/** The stable API has no other way to a terminal's text than through the clipboard. */
async function activeTerminalText(): Promise<string> {
  const before = await vscode.env.clipboard.readText();
  try {
    for (const step of ["selectAll", "copySelection", "clearSelection"]) {
      await vscode.commands.executeCommand(`workbench.action.terminal.${step}`);
    }
    return await vscode.env.clipboard.readText();
  } finally {
    await vscode.env.clipboard.writeText(before);
  }
}

/** The traceback that ends in this line, without the terminal's other crashes. */
function around(line: string, text: string): string {
  const header = "Traceback (most recent call last):";
  const at = text.lastIndexOf(line.trim());
  if (at < 0) {
    return line;
  }
  const before = text.slice(Math.max(0, at - KEPT_AROUND_ERROR), at);
  const after = text.slice(at, at + KEPT_AROUND_ERROR);
  const start = before.lastIndexOf("\n", before.lastIndexOf(header));
  return before.slice(start + 1) + (after.split(`\n${header}`)[0] ?? "");
}
