import assert from "node:assert/strict";
import { test } from "node:test";
import { LineReader, MAX_LINE } from "../src/output/lines";

function read(...chunks: string[]): string {
  const reader = new LineReader();
  return chunks.flatMap((chunk) => [...reader.push(chunk)]).join("") + reader.takeLine();
}

test("keeps indentation, colours, blank lines and an unfinished last line", () => {
  assert.equal(
    read('  File \x1b[35m"模型🔥.py"\x1b[0m\r\n\r\nlast'),
    '  File \x1b[35m"模型🔥.py"\x1b[0m\n\nlast',
  );
});

test("keeps only the last drawing of a progress bar", () => {
  assert.equal(read("\r 10%\r 20%\r 30%Traceback\r\nnext\r\n"), " 30%Traceback\nnext\n");
});

test("a carriage return with nothing visible after it erases nothing", () => {
  assert.equal(
    read("RuntimeError: no\r\r\nValueError\r\x1b[0m\n"),
    "RuntimeError: no\nValueError\n",
  );
});

test("holds a line back until it is complete", () => {
  const reader = new LineReader();
  assert.deepEqual([...reader.push("one\r\ntw")], ["one\n"]);
  assert.deepEqual([...reader.push("o\r")], []);
  assert.deepEqual([...reader.push("\n")], ["two\n"]);
});

test("a huge line keeps both its ends and splits no character", () => {
  const line = read(`start${"🔥".repeat(100_000)}Traceback`);
  assert.equal(line.length, MAX_LINE);
  assert.match(line, /^start🔥.*🔥.?Traceback$/u);
  assert.ok(line.isWellFormed());
});

test("the result does not depend on where the chunks are cut", () => {
  const output = `a🔥\r\n\r 1%\r 2%\r\x1b[0m\r\n${"xy".repeat(MAX_LINE)}z\r\n\r\nend\r`;
  const whole = read(output);
  for (const size of [1, 2, 3, 7, 1000, MAX_LINE]) {
    const chunks = output.match(new RegExp(`[^]{1,${size}}`, "g")) ?? [];
    assert.equal(read(...chunks), whole, `in chunks of ${size}`);
  }
});

test("bars on several rows are dropped, but not a crash that interrupts them", () => {
  const inner = "\r\n\r 40%|████  | 2/5 [00:00<00:00]\x1b[A";
  const rich = "\r\x1b[2K\x1b[1A\x1b[2KEpoch 1 ━━━━━━ 3/9\r\n";
  assert.equal(read(`start${inner.repeat(1000)}\r\n${rich.repeat(1000)}end`), "start\nend");
  assert.match(read(`${inner}Traceback (most recent call last):\r\n`), /Traceback/);
  assert.match(read("\r\x1b[2K\x1b[1A\x1b[2Kloss: nan\r\n"), /loss: nan/);
});
