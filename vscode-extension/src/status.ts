/** The status bar item: whether the server runs, and how many crashes it holds. */

import * as vscode from "vscode";
import type { Server } from "./server";

export function showStatus(server: Server): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right);
  item.name = "torchpit";

  const update = () => {
    const { phase, crashes } = server;
    const hasFailed = phase === "failed";
    const icon = hasFailed ? "error" : phase === "starting" ? "loading~spin" : "flame";
    const count = `${crashes.length} ${crashes.length === 1 ? "problem" : "problems"}`;
    const alarm = hasFailed ? "error" : crashes.some((c) => c.severity === "error") && "warning";
    item.text = `$(${icon}) torchpit${crashes.length > 0 ? `: ${count}` : ""}`;
    item.backgroundColor = alarm
      ? new vscode.ThemeColor(`statusBarItem.${alarm}Background`)
      : undefined;
    item.command = hasFailed ? "torchpit.restart" : "torchpit.showCrashes";
    item.tooltip = hasFailed
      ? "torchpit is not running. Click to try again."
      : "Show the PyTorch problems of recent runs";

    const document = vscode.window.activeTextEditor?.document;
    const isPython = document ? server.serves(document) : vscode.window.activeNotebookEditor;
    if (crashes.length > 0 || (phase !== "idle" && (isPython || hasFailed))) {
      item.show();
    } else {
      item.hide();
    }
  };
  return vscode.Disposable.from(
    item,
    server.onDidChange(update),
    vscode.window.onDidChangeActiveTextEditor(update),
    vscode.window.onDidChangeActiveNotebookEditor(update),
  );
}
