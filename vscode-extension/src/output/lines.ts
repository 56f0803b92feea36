/** Turns a terminal's raw output into the lines that stay on screen. */

import { stripVTControlCharacters } from "node:util";

// A long line keeps its end too: a traceback can start right after a row of progress dots.
const HEAD = 15_000;
const TAIL = 1_000;
export const MAX_LINE = HEAD + 1 + TAIL;

const CURSOR_UP = ["\x1b[A", "\x1b[1A"];
const BAR = /\d%\||━━━|\dit \[/;
const TROUBLE = /Traceback|Error|Warning/;

/** Drops progress-bar redraws and shortens huge lines, wherever the chunks happen to be cut. */
export class LineReader {
  /** The text since the last carriage return or line feed. */
  private current = "";
  /** The last visible text that a carriage return ended on this line. */
  private drawn = "";
  private movesUp = false;

  /** The lines that this chunk completes, each with its line feed. */
  *push(chunk: string): Generator<string> {
    let start = 0;
    for (let end = chunk.indexOf("\n"); end >= 0; end = chunk.indexOf("\n", start)) {
      this.draw(chunk.slice(start, end));
      const { movesUp } = this;
      const line = this.takeLine();
      // Bars on several rows are redrawn with line feeds, and the cursor is then moved back up.
      if (!(movesUp && BAR.test(line) && !TROUBLE.test(line))) {
        yield `${line}\n`;
      }
      start = end + 1;
    }
    this.draw(chunk.slice(start));
  }

  /** The line so far; the next text starts a new one. */
  takeLine(): string {
    const line = isVisible(this.current) ? this.current : this.drawn;
    this.current = this.drawn = "";
    this.movesUp = false;
    return line.toWellFormed();
  }

  private draw(text: string): void {
    const redraws = this.current + text;
    this.movesUp ||= CURSOR_UP.some((code) => redraws.includes(code));
    let end = redraws.lastIndexOf("\r");
    this.current = shorten(redraws.slice(end + 1));
    // From the end, because a chunk can hold a hundred thousand redraws.
    while (end > 0) {
      const start = redraws.lastIndexOf("\r", end - 1);
      const drawing = shorten(redraws.slice(start + 1, end));
      if (isVisible(drawing)) {
        this.drawn = drawing;
        return;
      }
      end = start;
    }
  }
}

function shorten(text: string): string {
  return text.length > MAX_LINE ? `${text.slice(0, HEAD)}…${text.slice(-TAIL)}` : text;
}

function isVisible(text: string): boolean {
  return stripVTControlCharacters(text).trim() !== "";
}
