/** The life of the server process. It starts on demand, so other projects never pay for it. */

import * as path from "node:path";
import * as vscode from "vscode";
import { LanguageClient, NotificationType } from "vscode-languageclient/node";
import { findInterpreter } from "./python/discovery";
import { ISOLATION_FLAGS, NO_PYTHON } from "./python/interpreter";
import type { Receiver, TerminalOutput } from "./terminal/relay";

const TERMINAL_OUTPUT = new NotificationType<TerminalOutput>("torchpit/terminalOutput");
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

  private async launch(): Promise<LanguageClient | undefined> {
    try {
      const python = await findInterpreter(this.extensionPath, this.log);
      if (python === undefined) {
        void this.offerHelp(
          `${NO_PYTHON} Install it, or give its path in the setting "torchpit.interpreter".`,
        );
        return undefined;
      }
      const client = this.createClient(python);
      await client.start();
      return client;
    } catch (error) {
      this.log.error("The server did not start:", error);
      void this.offerHelp("The torchpit server did not start. The log says why.");
      return undefined;
    }
  }

  private createClient(python: string): LanguageClient {
    const launcher = path.join(this.extensionPath, "dist", "server", "launch.py");
    return new LanguageClient(
      "torchpit",
      { command: python, args: [...ISOLATION_FLAGS, launcher, "server"] },
      {
        documentSelector: DOCUMENTS,
        outputChannel: this.log,
        // Hovers quote logs and source files, which anyone may have written.
        markdown: { isTrusted: false, supportHtml: false },
      },
    );
  }

  private async offerHelp(message: string): Promise<void> {
    const actions = {
      "Try Again": () => this.restart(),
      "Open Settings": () =>
        vscode.commands.executeCommand("workbench.action.openSettings", "torchpit.interpreter"),
      "Show Log": () => this.log.show(),
    };
    const titles = Object.keys(actions) as (keyof typeof actions)[];
    const choice = await vscode.window.showErrorMessage(message, ...titles);
    if (choice !== undefined) {
      await actions[choice]();
    }
  }
}
