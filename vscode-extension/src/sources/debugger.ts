/** The debugger stops on an exception before Python prints it, and fires no terminal events. */

import { PassThrough } from "node:stream";
import * as vscode from "vscode";
import { asTraceback, Ending } from "../output/debugpy";
import type { Runs } from "./runs";

const PYTHON_DEBUGGERS = ["debugpy", "python"];

/** The parts of the Debug Adapter Protocol's messages that matter here. */
interface Message {
  readonly command?: string;
  readonly event?: string;
  readonly body?: {
    readonly category?: string;
    readonly output?: string;
    readonly exitCode?: number;
    readonly reason?: string;
    readonly threadId?: number;
  };
}

interface ExceptionInfo {
  readonly breakMode: string;
  readonly details?: { readonly stackTrace?: string };
}

export function watchDebugger(runs: Runs): vscode.Disposable {
  const factory = {
    createDebugAdapterTracker: (session: vscode.DebugSession) => track(session, runs),
  };
  return vscode.Disposable.from(
    ...PYTHON_DEBUGGERS.map((type) =>
      vscode.debug.registerDebugAdapterTrackerFactory(type, factory),
    ),
  );
}

function track(session: vscode.DebugSession, runs: Runs): vscode.DebugAdapterTracker {
  const { cwd, program, module } = session.configuration;
  const folder = typeof cwd === "string" ? vscode.Uri.file(cwd) : session.workspaceFolder?.uri;
  // One configuration, such as "Current File", can start many programs.
  const target = typeof program === "string" ? vscode.workspace.asRelativePath(program) : module;
  const run = runs.describe({
    cwd: folder?.toString(),
    title: `Debugging ${target ?? session.name}`,
  });
  const printed = new PassThrough({ objectMode: true });
  runs.read(printed, run);
  const ending = new Ending();

  const readException = ({ breakMode, details }: ExceptionInfo) => {
    // With "Raised Exceptions" ticked it also stops on those that the program handles.
    if (breakMode !== "always" && details?.stackTrace) {
      runs.read([asTraceback(details.stackTrace)], { ...run, id: `${run.id}/stopped` });
    }
  };

  return {
    onWillReceiveMessage: ({ command }: Message) => ending.onRequest(command),
    onDidSendMessage({ event, body }: Message) {
      if (event === "stopped" && body?.reason === "exception") {
        // VS Code asks for this too, but only if it shows its exception widget.
        const request = session.customRequest("exceptionInfo", { threadId: body.threadId });
        request.then(readException, () => {}); // it fails if the program has gone on meanwhile
      } else if (event === "output" && /^std(out|err)$/.test(body?.category ?? "")) {
        if (body?.output && printed.writable) {
          printed.write(body.output);
        }
      } else if (event === "exited" && ending.isSuccess(body?.exitCode)) {
        runs.succeeded(run);
      }
    },
    onWillStopSession: () => void printed.end(),
    onExit: () => void printed.end(),
  };
}
