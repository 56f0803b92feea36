/** Reads the outputs of Python cells, which the protocol's notebook sync leaves out. */

import * as vscode from "vscode";
import { MAX_BACKLOG } from "../output/relay";
import type { Runs } from "./runs";

const ERROR = "application/vnd.code.notebook.error";
const STREAMS = ["application/vnd.code.notebook.stdout", "application/vnd.code.notebook.stderr"];

export function watchNotebooks(runs: Runs): vscode.Disposable {
  const read = (cell: vscode.NotebookCell, mimes: readonly string[]) => {
    const items = cell.outputs.flatMap(({ items }) => items);
    const run = runs.describe({
      cell: cell.document.uri.toString(),
      cwd: vscode.Uri.joinPath(cell.notebook.uri, "..").toString(),
    });
    runs.read(items.filter(({ mime }) => mimes.includes(mime)).map(textOf), run);
    return run;
  };
  const readSavedErrors = (notebook: vscode.NotebookDocument) => {
    for (const cell of notebook.getCells().filter(isPython).filter(hasError)) {
      read(cell, [ERROR]);
    }
  };

  vscode.workspace.notebookDocuments.forEach(readSavedErrors);
  return vscode.Disposable.from(
    vscode.workspace.onDidOpenNotebookDocument(readSavedErrors),
    vscode.workspace.onDidChangeNotebookDocument(({ cellChanges }) => {
      // Only at a run's end: a progress bar changes the outputs many times a second.
      for (const { cell, executionSummary } of cellChanges) {
        if (executionSummary?.success !== undefined && isPython(cell)) {
          const run = read(cell, [...STREAMS, ERROR]);
          if (executionSummary.success) {
            runs.succeeded(run);
          }
        }
      }
    }),
  );
}

function isPython(cell: vscode.NotebookCell): boolean {
  return cell.document.languageId === "python";
}

function hasError(cell: vscode.NotebookCell): boolean {
  return cell.outputs.some(({ items }) => items.some(({ mime }) => mime === ERROR));
}

function textOf({ mime, data }: vscode.NotebookCellOutputItem): string {
  if (mime !== ERROR) {
    return new TextDecoder().decode(data.subarray(-MAX_BACKLOG));
  }
  try {
    const { name, message, stack } = JSON.parse(new TextDecoder().decode(data));
    return `\n${stack || `${name}: ${message}`}\n`;
  } catch {
    return ""; // another extension's idea of an error
  }
}
