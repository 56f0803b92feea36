/** Reads the outputs of Python cells, which the protocol's notebook sync leaves out. */

import * as vscode from "vscode";
import { MAX_BACKLOG } from "../output/relay";
import type { Runs } from "./runs";

const ERROR = "application/vnd.code.notebook.error";
const STREAMS = ["application/vnd.code.notebook.stdout", "application/vnd.code.notebook.stderr"];

/** What the Jupyter extension notes on a cell that it copies to the Interactive Window. */
interface ScriptCell {
  readonly uristring: string;
  readonly lineIndex: number;
}

export function scriptOf({ metadata }: vscode.NotebookCell): ScriptCell | undefined {
  const { uristring, lineIndex } = metadata.interactive ?? {};
  return typeof uristring === "string" && typeof lineIndex === "number"
    ? { uristring, lineIndex }
    : undefined;
}

export function watchNotebooks(runs: Runs): vscode.Disposable {
  const read = (cell: vscode.NotebookCell, mimes: readonly string[], saved = false) => {
    const items = cell.outputs.flatMap(({ items }) => items);
    const script = scriptOf(cell);
    const file = script ? vscode.Uri.parse(script.uristring) : cell.notebook.uri;
    const run = runs.describe({
      cell: script?.uristring ?? cell.document.uri.toString(),
      line: script?.lineIndex,
      cwd: vscode.Uri.joinPath(file, "..").toString(),
      saved,
    });
    runs.read(items.filter(({ mime }) => mimes.includes(mime)).map(textOf), run);
    return run;
  };
  const readSavedErrors = (notebook: vscode.NotebookDocument) => {
    for (const cell of notebook.getCells().filter(isPython).filter(hasError)) {
      read(cell, [ERROR], true);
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
          if (executionSummary.success && !isSelection(cell)) {
            runs.succeeded(run);
          }
        }
      }
    }),
  );
}

/** A few lines of a script that run well say nothing of the rest of their cell. */
function isSelection(cell: vscode.NotebookCell): boolean {
  return scriptOf(cell) !== undefined && !cell.metadata.interactiveWindowCellMarker;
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
