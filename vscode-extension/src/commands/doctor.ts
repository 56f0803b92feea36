/** Runs `torchpit doctor` on an interpreter of the user's choice, and shows its report. */

import { execFile } from "node:child_process";
import * as vscode from "vscode";
import { packedTorchpit } from "../client";
import type { Pythons } from "../python/discovery";
import { distinct, NO_PYTHON } from "../python/interpreter";
import type { Pages } from "./pages";

const ANOTHER = "Another Python…";

export async function runDoctor(
  extensionPath: string,
  pythons: Pythons,
  pages: Pages,
): Promise<void> {
  const examined = await pickPython(pythons);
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
      const args = packedTorchpit(extensionPath, "doctor", `--python=${examined}`);
      // A project's own `torch.py` is among the things that it looks for.
      const cwd = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath ?? extensionPath;
      return outputOf(python, ["-X", "utf8", ...args], cwd, token);
    },
  );
  if (report !== undefined) {
    await vscode.window.showTextDocument(pages.put("torchpit doctor.txt", report));
  }
}

async function pickPython(pythons: Pythons): Promise<string | undefined> {
  const items = distinct(await pythons.known()).map(({ command, origin }) => ({
    label: command,
    description: `from ${origin}`,
  }));
  const title = "Which Python do you train with?";
  const choice = await vscode.window.showQuickPick([...items, { label: ANOTHER }], { title });
  return choice?.label === ANOTHER
    ? vscode.window.showInputBox({ title, prompt: "The path of its executable" })
    : choice?.label;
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
