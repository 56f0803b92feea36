/** Runs `torchpit doctor` on an interpreter of the user's choice, and shows its report. */

import { execFile } from "node:child_process";
import * as vscode from "vscode";
import { packedTorchpit } from "../client";
import type { Pythons } from "../python/discovery";
import { distinct, NO_PYTHON } from "../python/interpreter";
import type { Pages } from "./pages";

const ANOTHER = "Another Python…";
const TYPED = "doctor.typedPython";
// Longer than the command's own limit: this one can be cancelled, but not raised.
const SECONDS_PER_STEP = 300;

export async function runDoctor(
  extensionPath: string,
  pythons: Pythons,
  pages: Pages,
  memory: vscode.Memento,
): Promise<void> {
  const examined = await pickPython(pythons, memory);
  if (!examined) {
    return;
  }
  const python = await pythons.forServer();
  if (python === undefined) {
    void vscode.window.showErrorMessage(NO_PYTHON);
    return;
  }
  const report = await vscode.window.withProgress(
    {
      location: vscode.ProgressLocation.Notification,
      title: "torchpit is checking the PyTorch installation",
      cancellable: true,
    },
    (_, token) => {
      const options = [`--python=${examined}`, `--timeout=${SECONDS_PER_STEP}`, "--in-editor"];
      const args = packedTorchpit(extensionPath, "doctor", ...options);
      // A project's own `torch.py` is among the things that it looks for.
      const cwd = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath ?? extensionPath;
      return outputOf(python, ["-X", "utf8", ...args], cwd, token);
    },
  );
  if (report !== undefined) {
    await vscode.window.showTextDocument(pages.put("torchpit doctor.txt", report));
  }
}

async function pickPython(pythons: Pythons, memory: vscode.Memento): Promise<string | undefined> {
  const typed = memory.get<string>(TYPED);
  const known = distinct(await pythons.known()).filter(({ command }) => command !== typed);
  const items = [
    ...(typed ? [{ label: typed, description: "typed last time" }] : []),
    ...known.map(({ command, origin }) => ({ label: command, description: `from ${origin}` })),
  ];
  const title = "Which Python do you train with?";
  const choice = await vscode.window.showQuickPick([...items, { label: ANOTHER }], { title });
  if (choice?.label !== ANOTHER) {
    return choice?.label;
  }
  const prompt = "The path of its executable, or of its environment's folder";
  const path = (await vscode.window.showInputBox({ title, prompt, value: typed }))?.trim();
  if (path) {
    await memory.update(TYPED, path);
  }
  return path;
}

/** Whatever the exit status, since finding a fault is one. Nothing if the user cancels. */
function outputOf(
  program: string,
  args: readonly string[],
  cwd: string,
  token: vscode.CancellationToken,
): Promise<string | undefined> {
  return new Promise((resolve) => {
    const child = execFile(program, args, { cwd, windowsHide: true }, (error, stdout, stderr) =>
      resolve(token.isCancellationRequested ? undefined : stdout + stderr || String(error)),
    );
    token.onCancellationRequested(() => child.kill("SIGINT"));
  });
}
