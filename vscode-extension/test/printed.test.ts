import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { after, test } from "node:test";
import { printedBy } from "../src/output/printed";

const folder = mkdtempSync(path.join(tmpdir(), "printed-"));
const log = Array.from({ length: 30 }, (_, line) => `époque ${line}\n`).join("");
writeFileSync(path.join(folder, "crash.log"), log);
writeFileSync(path.join(folder, "job 2.out"), "one\ntwo");
writeFileSync(path.join(folder, "wide.log"), log, "utf16le");
after(() => rmSync(folder, { recursive: true }));

test("the text is what the real commands print", {
  skip: process.platform === "win32",
}, async () => {
  for (const command of [
    "cat crash.log",
    `cat "job 2.out"  ./crash.log 'job 2'.out`,
    `cat ${folder}/crash.log`,
    "tail crash.log",
    "tail -n 3 crash.log",
    "tail -n0 crash.log",
    "tail -50 crash.log",
    "tail --lines=1 'job 2.out'",
  ]) {
    const real = execSync(command, { cwd: folder, encoding: "utf8" });
    assert.equal(await printedBy(command, folder), real, command);
  }
});

test("any other command is left to the terminal", async () => {
  for (const command of [
    "cat",
    "cat crash.log | grep loss",
    "cat crash.log > copy.log",
    "cat crash.log; python train.py",
    "cat *.log",
    'cat "$LOG"',
    "cat missing.log",
    "cat wide.log",
    "cat .",
    "tail -f crash.log",
    "tail crash.log -f",
    "python crash.log",
  ]) {
    assert.equal(await printedBy(command, folder), undefined, command);
  }
});
