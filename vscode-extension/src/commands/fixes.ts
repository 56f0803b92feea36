/** Lets the user see a fix that has been applied, and the next run have it. */

import * as vscode from "vscode";
import { TextDocumentEdit, type WorkspaceEdit } from "vscode-languageclient/node";
import { APPLY_CRASH_FIX, type Crash } from "../protocol";
import type { Server } from "../server";
import { rangeAfter } from "../view/edits";
import { reveal } from "../view/locations";

/** Saves the files that it changes, because Python reads them from the disk. */
export async function applyCrashFix(server: Server, crash: Crash, index: number): Promise<void> {
  await reveal(crash.location); // the cells of a closed notebook cannot be edited
  const applied = await server.execute<WorkspaceEdit | null>(APPLY_CRASH_FIX, crash.id, index);
  const changes = applied?.documentChanges?.filter(TextDocumentEdit.is) ?? [];
  const shown = changes.find((one) => one.textDocument.uri !== crash.location?.uri) ?? changes[0];
  const range = shown && rangeAfter(shown.edits.filter((edit) => "newText" in edit));
  await reveal(range && { uri: shown.textDocument.uri, range });
  for (const { textDocument } of changes) {
    const uri = vscode.Uri.parse(textDocument.uri);
    if (uri.scheme === "file") {
      await (await vscode.workspace.openTextDocument(uri)).save();
    }
  }
}

/** VS Code would make an edit to another file in a tab behind the active one. */
export function showingItsEdit(action: vscode.CodeAction): vscode.CodeAction {
  const active = vscode.window.activeTextEditor?.document.uri.toString();
  const [uri, edits] = action.edit?.entries().find(([uri]) => uri.toString() !== active) ?? [];
  const range = edits && rangeAfter(edits);
  if (uri && range) {
    const { start, end } = range;
    const selection = new vscode.Range(start.line, start.character, end.line, end.character);
    action.command = {
      title: action.title,
      command: "vscode.open",
      arguments: [uri, { selection }],
    };
  }
  return action;
}
