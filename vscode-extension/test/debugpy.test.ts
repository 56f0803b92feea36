import assert from "node:assert/strict";
import { test } from "node:test";
import { asTraceback, Ending } from "../src/output/debugpy";

const HEADER = "Traceback (most recent call last):\n";
const inner = '  File "a.py", line 4, in f\n    int("x")\n';
const outer = '  File "a.py", line 8, in <module>\n    f()\n';
const unquoted = '  File "<string>", line 1, in <module>\n';

test("each exception of a chain gets a header, and its frames turned round", () => {
  const link = "\nDuring handling of the above exception, another exception occurred:\n\n";
  assert.equal(
    asTraceback(`${inner}${outer}ValueError: a\n${link}${outer}${unquoted}KeyError: 1\n`),
    `${HEADER}${outer}${inner}ValueError: a\n${link}${HEADER}${unquoted}${outer}KeyError: 1\n`,
  );
});

test("a worker's traceback inside the message is in order already", () => {
  const message = `KeyError: Caught KeyError in DataLoader worker process 0.\nOriginal ${HEADER}${outer}${inner}KeyError: 1\n`;
  assert.equal(asTraceback(`${outer}${message}`), `${HEADER}${outer}${message}`);
});

test("a program that the user stops has not succeeded, whatever its exit code", () => {
  for (const last of ["continue", "terminate", "disconnect", "restart"]) {
    const ending = new Ending();
    for (const request of ["launch", last, "threads"]) {
      ending.onRequest(request);
    }
    assert.equal(ending.isSuccess(0), last === "continue");
    assert.equal(ending.isSuccess(1), false);
  }
});
