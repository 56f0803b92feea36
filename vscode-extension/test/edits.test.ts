import assert from "node:assert/strict";
import { test } from "node:test";
import { rangeAfter } from "../src/view/edits";

function range(line: number, character: number, lastLine: number, end: number) {
  return { start: { line, character }, end: { line: lastLine, character: end } };
}

test("the range is that of the last edit's new text, moved by those before it", () => {
  const rename = { range: range(3, 10, 3, 14), newText: "reshape" };
  const imported = { range: range(0, 0, 0, 0), newText: "import os\n" };
  const shortened = { range: range(2, 4, 3, 2), newText: "y" };
  assert.deepEqual(rangeAfter([rename]), range(3, 10, 3, 17));
  assert.deepEqual(rangeAfter([rename, imported]), range(4, 10, 4, 17));
  assert.deepEqual(rangeAfter([imported, shortened, rename]), range(3, 13, 3, 20));
  assert.equal(rangeAfter([]), undefined);
});
