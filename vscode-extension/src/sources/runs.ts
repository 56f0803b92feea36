/** Where all output enters, and what is remembered about the commands that printed it. */

import { randomUUID } from "node:crypto";
import type * as vscode from "vscode";
import { type Chunks, type Execution, Relay } from "../output/relay";
import type { Server } from "../server";

export class Runs {
  private readonly relay: Relay;
  private readonly titles = new Set<string>();

  constructor(
    private readonly server: Server,
    private readonly log: vscode.LogOutputChannel,
  ) {
    this.relay = new Relay(server);
  }

  /** `title` stands in for the command line of a run that has none, such as a debug session. */
  describe({ title, ...known }: Omit<Execution, "id"> & { title?: string }): Execution {
    if (title !== undefined) {
      this.titles.add(title);
    }
    return { id: randomUUID(), command: title, ...known };
  }

  isCommandLine(command: string): boolean {
    return !this.titles.has(command);
  }

  read(chunks: Chunks, execution: Execution): void {
    this.relay
      .follow(chunks, execution)
      .catch((error) => this.log.error("Could not read a program's output:", error));
  }

  /** The crashes of earlier runs of the same command then go. */
  succeeded(execution: Execution): void {
    void this.server.reportSuccess(execution);
  }
}
