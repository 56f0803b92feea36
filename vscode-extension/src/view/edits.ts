/** Where the user should look after an edit. */

import type { Position, Range } from "vscode-languageclient/node";

interface Edit {
  readonly range: Range;
  readonly newText: string;
}

/** The new text of the last of a document's edits, as the first may be no more than an import. */
export function rangeAfter(edits: readonly Edit[]): Range | undefined {
  const ordered = edits.toSorted((a, b) => compare(a.range.start, b.range.start));
  let range: Range | undefined;
  let old: Position | undefined; // where the edit before ended
  for (const edit of ordered) {
    let { line, character } = edit.range.start;
    if (range && old) {
      character += line === old.line ? range.end.character - old.character : 0;
      line += range.end.line - old.line;
    }
    const lines = edit.newText.split("\n");
    const last = lines.at(-1)?.length ?? 0;
    const end = {
      line: line + lines.length - 1,
      character: lines.length > 1 ? last : character + last,
    };
    range = { start: { line, character }, end };
    old = edit.range.end;
  }
  return range;
}

function compare(a: Position, b: Position): number {
  return a.line - b.line || a.character - b.character;
}
