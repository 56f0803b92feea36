/** Names and shows the places that the server points to, in files and in notebook cells. */

import * as vscode from "vscode";
import type { Location } from "vscode-languageclient/node";

export function nameOf({ uri, range }: Location): string {
  const line = range.start.line + 1;
  const cell = vscode.workspace.notebookDocuments
    .flatMap((notebook) => notebook.getCells())
    .find(({ document }) => document.uri.toString() === uri);
  return cell
    ? `${vscode.workspace.asRelativePath(cell.notebook.uri)}, cell ${cell.index + 1}:${line}`
    : `${vscode.workspace.asRelativePath(vscode.Uri.parse(uri))}:${line}`;
}

export async function reveal(location: Location | null | undefined): Promise<void> {
  if (location) {
    const { start, end } = location.range;
    const selection = new vscode.Range(start.line, start.character, end.line, end.character);
    await vscode.commands.executeCommand("vscode.open", vscode.Uri.parse(location.uri), {
      selection,
    });
  }
}
