/** Asks VS Code what it knows about Python, and picks the interpreter that runs the server. */

import { setTimeout as sleep } from "node:timers/promises";
import { PVSC_EXTENSION_ID, PythonExtension } from "@vscode/python-extension";
import * as vscode from "vscode";
import { candidates, FROM_SETTING, firstSuitable } from "./interpreter";

const PYTHON_EXTENSION_PATIENCE_MS = 5_000;

export async function findInterpreter(
  safeFolder: string,
  log: vscode.LogOutputChannel,
): Promise<string | undefined> {
  const folders = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri);
  const settings = vscode.workspace.getConfiguration("torchpit", folders[0]);
  const choices = candidates({
    trusted: vscode.workspace.isTrusted,
    folders: folders.map((folder) => folder.fsPath),
    setting: settings.get<string>("interpreter"),
    selectedInPythonExtension: await Promise.race([
      askPythonExtension(folders[0]).catch((error) => {
        log.warn("The Python extension named no interpreter:", error);
        return undefined;
      }),
      sleep(PYTHON_EXTENSION_PATIENCE_MS, undefined),
    ]),
    searchPath: process.env.PATH ?? "",
  });
  const python = await firstSuitable(choices, safeFolder, ({ command, origin }, reason) => {
    log.warn(`Skipped ${command}, from ${origin}: ${reason}.`);
    if (origin === FROM_SETTING) {
      // Without the path: a notification would turn Markdown links in it into commands.
      void vscode.window.showWarningMessage(`torchpit cannot use ${origin}: ${reason}.`);
    }
  });
  if (python !== undefined) {
    log.info(`Running the server with ${python}`);
  }
  return python;
}

async function askPythonExtension(folder: vscode.Uri | undefined): Promise<string | undefined> {
  if (!vscode.workspace.isTrusted || !vscode.extensions.getExtension(PVSC_EXTENSION_ID)) {
    return undefined;
  }
  const { environments } = await PythonExtension.api();
  const active = environments.getActiveEnvironmentPath(folder);
  return (await environments.resolveEnvironment(active))?.executable.uri?.fsPath;
}
