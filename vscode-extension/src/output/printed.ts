/**
 * What `cat` and `tail` print, read from the files themselves.
 *
 * VS Code hands a terminal's output over every 50 ms, and drops what is waiting when the command
 * ends. A program that has imported torch takes longer than that to exit, but these two do not.
 */

import { open, stat } from "node:fs/promises";
import { homedir } from "node:os";
import * as path from "node:path";
import { MAX_BACKLOG } from "./relay";

// Only words that every shell takes as they stand: no pattern, variable, escape or operator.
const WORD = /(?:[\p{L}\p{N}_./:=+,@%~-]|'[^']*'|"[^"$`\\]*")+/gu;
const PRINTER = /^(?:cat|(tail)(?: +(?:-n ?|--lines=|-)(\d+))?) +(.+)$/;
const TAIL_LINES = 10;

/** Nothing for any other command, or unless each file is a plain one in UTF-8. */
export async function printedBy(command: string, cwd: string): Promise<string | undefined> {
  const [, tail, count, rest = ""] = PRINTER.exec(command) ?? [];
  const words = rest.match(WORD) ?? [];
  if (words.length === 0 || rest.replace(WORD, "").trim() || words.some((w) => w[0] === "-")) {
    return undefined;
  }
  let printed = "";
  for (const word of words) {
    const name = word.replace(/^~(?=\/)/, homedir).replace(/(['"])(.*?)\1/g, "$2");
    const text = await endOf(path.resolve(cwd, name)).catch(() => undefined);
    if (text === undefined || text.includes("\0")) {
      return undefined;
    }
    printed += tail ? lastLines(text, Number(count ?? TAIL_LINES)) : text;
    printed = printed.slice(-2 * MAX_BACKLOG);
  }
  return printed;
}

/** As much of a file as is worth reading. */
export async function endOf(name: string): Promise<string> {
  const status = await stat(name);
  if (!status.isFile()) {
    throw new Error(`${name} is not a regular file.`); // reading a pipe would take the user's data
  }
  const file = await open(name);
  try {
    const buffer = Buffer.alloc(Math.min(status.size, 2 * MAX_BACKLOG));
    const { bytesRead } = await file.read({ buffer, position: status.size - buffer.length });
    return buffer.toString("utf8", 0, bytesRead);
  } finally {
    await file.close();
  }
}

function lastLines(text: string, count: number): string {
  const lines = text.split(/(?<=\n)/);
  return lines.slice(Math.max(0, lines.length - count)).join("");
}
