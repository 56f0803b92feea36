/** Carries commands' output to the server in order, within a fixed amount of memory. */

import { setImmediate as letOthersRun } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import { LineReader } from "./lines";

/** The parameters of `torchpit/terminalOutput`. */
export interface TerminalOutput {
  readonly id: string;
  readonly text: string;
  readonly cwd?: string;
  readonly command?: string;
  readonly cell?: string;
  readonly line?: number;
  readonly saved?: boolean;
  readonly done?: boolean;
}

/** One run of a command, and the parameters of `torchpit/commandSucceeded`. */
export type Execution = Omit<TerminalOutput, "text" | "done">;

export type Chunks = AsyncIterable<string> | Iterable<string>;

export interface Receiver {
  readonly started: boolean;
  start(): void;
  /** Settles once the output is delivered or cannot be, which may mean waiting for start-up. */
  send(output: TerminalOutput): Promise<void>;
}

// Sizes in UTF-16 code units.
export const MAX_PIECE = 64_000;
export const MAX_BACKLOG = 4_000_000;

const PYTHON_TROUBLE =
  /Traceback \(most recent call last\)|Exception has occurred: |\.py:\d+: \w*(?:Warning: |Error)|c10::\w*Error/;

export class Relay {
  private readonly backlog: TerminalOutput[] = [];
  private backlogSize = 0;
  private sending = false;

  constructor(private readonly receiver: Receiver) {}

  /** Reads one command's output to its end. Only a Python error or warning starts the server. */
  async follow(chunks: Chunks, execution: Execution): Promise<void> {
    const lines = new LineReader();
    let held = "";
    const offer = (text: string, done = false) => {
      if (!this.receiver.started && !PYTHON_TROUBLE.test(stripVTControlCharacters(text))) {
        // What precedes a traceback can explain it, as a CUDA kernel's assertion does.
        held = lastLines(held + text);
        return;
      }
      this.receiver.start();
      for (const piece of [held, text].filter(Boolean)) {
        this.enqueue({ ...execution, text: piece });
      }
      held = "";
      if (done) {
        this.enqueue({ ...execution, text: "", done });
      }
    };

    try {
      for await (const chunk of chunks) {
        for (const piece of pieces(lines.push(chunk))) {
          offer(piece);
          await letOthersRun(); // a chunk can be megabytes long, and all extensions share a thread
        }
      }
    } finally {
      offer(lines.takeLine(), true);
    }
  }

  private enqueue(output: TerminalOutput): void {
    this.backlog.push(output);
    this.backlogSize += output.text.length;
    // A crash ends its command's output, so the oldest text matters least.
    while (this.backlogSize > MAX_BACKLOG) {
      this.remove(this.backlog.findIndex(({ done }) => !done));
    }
    void this.drain();
  }

  private remove(index: number): TerminalOutput | undefined {
    const [output] = this.backlog.splice(index, 1);
    this.backlogSize -= output?.text.length ?? 0;
    return output;
  }

  private async drain(): Promise<void> {
    if (this.sending) {
      return;
    }
    this.sending = true;
    for (let output = this.remove(0); output; output = this.remove(0)) {
      await this.receiver.send(output);
    }
    this.sending = false;
  }
}

/** The end of a whole log, without its progress bars, and whether more than that was left out. */
export async function thinned(log: string): Promise<{ text: string; isCut: boolean }> {
  const kept: string[] = [];
  let size = 0;
  let isCut = false;
  for (const piece of pieces(new LineReader().push(`${log}\n`))) {
    kept.push(piece);
    for (size += piece.length; size > MAX_BACKLOG; isCut = true) {
      size -= kept.shift()?.length ?? 0;
    }
    await letOthersRun();
  }
  return { text: kept.join(""), isCut };
}

function* pieces(lines: Iterable<string>): Generator<string> {
  let batch: string[] = [];
  let size = 0;
  for (const line of lines) {
    if (size + line.length > MAX_PIECE) {
      yield batch.join("");
      batch = [];
      size = 0;
    }
    batch.push(line);
    size += line.length;
  }
  if (size > 0) {
    yield batch.join("");
  }
}

function lastLines(text: string): string {
  const excess = text.length - MAX_PIECE;
  return excess > 0 ? text.slice(text.indexOf("\n", excess - 1) + 1) : text;
}
