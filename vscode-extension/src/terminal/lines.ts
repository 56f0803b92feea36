/** Turns a terminal's raw output into the lines that stay on screen. */

import { stripVTControlCharacters } from "node:util";

// A long line keeps its end too: a traceback can start right after a row of progress dots.
const HEAD = 15_000;
const TAIL = 1_000;
export const MAX_LINE = HEAD + 1 + TAIL;

/** Drops progress-bar redraws and shortens huge lines, wherever the chunks happen to be cut. */
export class LineReader {
  /** The text since the last carriage return or line feed. */
  private current = "";
  /** The last visible text that a carriage return ended on this line. */
  private drawn = "";

  /** The lines that this chunk completes, each with its line feed. */
  *push(chunk: string): Generator<string> {
    let start = 0;
    for (let end = chunk.indexOf("\n"); end >= 0; end = chunk.indexOf("\n", start)) {
      this.draw(chunk.slice(start, end));
      yield `${this.takeLine()}\n`;
      start = end + 1;
    }
    this.draw(chunk.slice(start));
  }

  /** The line so far; the next text starts a new one. */
  takeLine(): string {
    const line = isVisible(this.current) ? this.current : this.drawn;
    this.current = this.drawn = "";
    return line.toWellFormed();
  }

  private draw(text: string): void {
    const redraws = (this.current + text).split("\r").map(shorten);
    this.current = redraws.pop() ?? "";
    this.drawn = redraws.findLast(isVisible) ?? this.drawn;
  }
}

function shorten(text: string): string {
  return text.length > MAX_LINE ? `${text.slice(0, HEAD)}…${text.slice(-TAIL)}` : text;
}

function isVisible(text: string): boolean {
  return stripVTControlCharacters(text).trim() !== "";
}
