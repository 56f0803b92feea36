/** The life of the server process. It starts on demand, so other projects never pay for it. */

import * as path from "node:path";
import * as vscode from "vscode";
import {
  CloseAction,
  ErrorAction,
  type ErrorHandler,
  LanguageClient,
  NotificationType,
} from "vscode-languageclient/node";
import { findInterpreter } from "./python/discovery";
import { ISOLATION_FLAGS, NO_PYTHON } from "./python/interpreter";
import type { Execution, Receiver, TerminalOutput } from "./terminal/relay";

const TERMINAL_OUTPUT = new NotificationType<TerminalOutput>("torchpit/terminalOutput");
const COMMAND_SUCCEEDED = new NotificationType<Execution>("torchpit/commandSucceeded");
const DOCUMENTS = [
  { scheme: "file", language: "python" },
  { scheme: "untitled", language: "python" },
];

export class Server implements Receiver {
  /** Unset until the server is wanted. Resolves to nothing if it could not start. */
  private client: Promise<LanguageClient | undefined> | undefined;

  constructor(
    private readonly extensionPath: string,
    private readonly log: vscode.LogOutputChannel,
  ) {}

  get started(): boolean {
    return this.client !== undefined;
  }

  serves(document: vscode.TextDocument): boolean {
    return vscode.languages.match(DOCUMENTS, document) > 0;
  }

  start(): void {
    this.client ??= this.launch();
  }

  restart(): void {
    if (this.started) {
      this.client = this.stop().then(() => this.launch());
    }
  }

  async stop(): Promise<void> {
    const client = await this.client;
    await client?.dispose().catch((error) => this.log.warn("The server did not stop:", error));
  }

  async send(output: TerminalOutput): Promise<void> {
    const client = await this.client;
    await client
      ?.sendNotification(TERMINAL_OUTPUT, output)
      .catch((error) => this.log.debug("Terminal output did not reach the server:", error));
  }

  async reportSuccess(execution: Execution): Promise<void> {
    const client = await this.client;
    await client
      ?.sendNotification(COMMAND_SUCCEEDED, execution)
      .catch((error) => this.log.debug("A command's end did not reach the server:", error));
  }

  private async launch(): Promise<LanguageClient | undefined> {
    try {
      const python = await findInterpreter(this.extensionPath, this.log);
      if (python === undefined) {
        this.log.error(NO_PYTHON, "PATH is", process.env.PATH);
        void this.offerHelp(
          `${NO_PYTHON} Install it, or give its path in the setting "torchpit.interpreter".`,
        );
        return undefined;
      }
      return await this.startClient(python);
    } catch (error) {
      this.log.error("The server did not start:", error);
      void this.offerHelp("The torchpit server did not start. The log says why.");
      return undefined;
    }
  }

  private async startClient(python: string): Promise<LanguageClient> {
    const launcher = path.join(this.extensionPath, "dist", "server", "launch.py");
    // Only a server that has once started is restarted: a client that failed to start is dropped.
    let afterStart: ErrorHandler | undefined;
    const client = new LanguageClient(
      "torchpit",
      { command: python, args: [...ISOLATION_FLAGS, launcher, "server"] },
      {
        documentSelector: DOCUMENTS,
        outputChannel: this.log,
        initializationOptions: () => ({
          inlayHints: vscode.workspace.getConfiguration("torchpit").get("inlayHints"),
          hoversDiagnostics: true,
        }),
        synchronize: { configurationSection: "torchpit" },
        // Hovers quote logs and source files, which anyone may have written.
        markdown: { isTrusted: false, supportHtml: false },
        errorHandler: {
          error: (...details) =>
            afterStart?.error(...details) ?? { action: ErrorAction.Continue, handled: true },
          closed: () => afterStart?.closed() ?? { action: CloseAction.DoNotRestart, handled: true },
        },
      },
    );
    await client.start();
    // The client registers the server's commands, so they exist only from here on.
    void vscode.commands.executeCommand("setContext", "torchpit.hasStarted", true);
    afterStart = client.createDefaultErrorHandler();
    return client;
  }

  private async offerHelp(message: string): Promise<void> {
    const actions = {
      "Try Again": () => this.restart(),
      "Open Settings": openInterpreterSetting,
      "Show Log": () => this.log.show(),
    };
    const titles = Object.keys(actions) as (keyof typeof actions)[];
    const choice = await vscode.window.showErrorMessage(message, ...titles);
    if (choice !== undefined) {
      await actions[choice]();
    }
  }
}

function openInterpreterSetting(): Thenable<unknown> {
  // A path belongs to one machine, so a remote window ignores it in the user's own settings.
  const page = vscode.env.remoteName ? "openRemoteSettings" : "openSettings";
  return vscode.commands.executeCommand(`workbench.action.${page}`, {
    query: "torchpit.interpreter",
  });
}
