/** How vscode-languageclient is set up for the packed server. */

import * as path from "node:path";
import type * as vscode from "vscode";
import {
  CloseAction,
  ErrorAction,
  type ErrorHandler,
  LanguageClient,
  State,
} from "vscode-languageclient/node";
import { showingItsEdit } from "./commands/fixes";
import { linkToPageOf } from "./commands/pages";
import { ISOLATION_FLAGS } from "./python/interpreter";
import { scriptOf } from "./sources/notebooks";

export const DOCUMENTS = ["file", "untitled", "vscode-notebook-cell"].map((scheme) => ({
  scheme,
  language: "python",
}));

/** The server reads a program's configs, and marks the values that are wrong. */
const CONFIGS = { scheme: "file", pattern: "**/*.{yaml,yml,json,toml}" };

export interface Setup {
  readonly python: string;
  readonly extensionPath: string;
  readonly log: vscode.LogOutputChannel;
  readonly settings: () => object;
  /** The server has crashed too often to be restarted again. */
  readonly onGiveUp: () => void;
}

/** Python's arguments for running the torchpit that is packed into the extension. */
export function packedTorchpit(extensionPath: string, ...args: string[]): string[] {
  return [...ISOLATION_FLAGS, path.join(extensionPath, "dist", "server", "launch.py"), ...args];
}

export function createClient(setup: Setup): LanguageClient {
  // Only a server that has once started is restarted: a client that failed to start is dropped.
  let afterStart: ErrorHandler | undefined;
  const client = new LanguageClient(
    "torchpit",
    {
      command: setup.python,
      args: packedTorchpit(setup.extensionPath, "server"),
      // Windows looks for libraries in the working directory, so it must not be the workspace.
      options: { cwd: setup.extensionPath },
    },
    {
      documentSelector: [...DOCUMENTS, CONFIGS],
      outputChannel: setup.log,
      initializationOptions: () => ({
        ...setup.settings(),
        hoversDiagnostics: true,
        listsCrashes: true,
      }),
      // Hovers quote logs and source files, which anyone may have written.
      markdown: { isTrusted: false, supportHtml: false },
      // A copy of a script's cell would repeat the script's findings, and cannot be edited.
      notebookDocumentOptions: { filterCells: (_, cells) => cells.filter((c) => !scriptOf(c)) },
      middleware: {
        // The client sends a cell that is left out of its notebook as a document of its own.
        didOpen: unlessCell,
        didClose: unlessCell,
        resolveCodeAction: async (action, token, next) => {
          const resolved = await next(action, token);
          return resolved && showingItsEdit(resolved);
        },
        handleDiagnostics: (uri, diagnostics, next) => next(uri, diagnostics.map(linkToRule)),
      },
      errorHandler: {
        error: () => ({ action: ErrorAction.Continue, handled: true }),
        closed: async () => {
          const result = await afterStart?.closed();
          if (result?.action === CloseAction.DoNotRestart) {
            setup.onGiveUp();
          }
          return { action: CloseAction.DoNotRestart, ...result, handled: true };
        },
      },
    },
  );
  client.onDidChangeState(({ newState }) => {
    if (newState === State.Running) {
      afterStart ??= client.createDefaultErrorHandler();
    }
  });
  return client;
}

async function unlessCell(
  document: vscode.TextDocument,
  send: (document: vscode.TextDocument) => Promise<void>,
): Promise<void> {
  if (document.uri.scheme !== "vscode-notebook-cell") {
    await send(document);
  }
}

/** Makes the rule's name, in the hover and under Problems, open its page. */
function linkToRule(diagnostic: vscode.Diagnostic): vscode.Diagnostic {
  const value = typeof diagnostic.code === "object" ? diagnostic.code.value : diagnostic.code;
  if (value !== undefined) {
    diagnostic.code = { value, target: linkToPageOf(value) };
  }
  return diagnostic;
}
