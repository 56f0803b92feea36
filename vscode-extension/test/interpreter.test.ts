import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import { after, test } from "node:test";
import { candidates, distinct, firstSuitable, type Surroundings } from "../src/python/interpreter";

const root = mkdtempSync(path.join(os.tmpdir(), "torchpit-"));
after(() => rmSync(root, { recursive: true }));
process.env.HOME = root;

function program(name: string, script = ""): string {
  const file = path.join(root, name);
  mkdirSync(path.dirname(file), { recursive: true });
  writeFileSync(file, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return file;
}

const project = path.join(root, "project");
const inVenv = program("project/.venv/bin/python");
const system = program("usr/python3");
// Its folder's name starts like the project's, yet it lies outside.
const conda = program("project-env/python");

function commands(around: Partial<Surroundings>): string[] {
  const searchPath = [system, conda].map((file) => path.dirname(file)).join(path.delimiter);
  const all = candidates({ trusted: true, folders: [project], searchPath, ...around });
  return all.map(({ command }) => command);
}

test("tries the setting, the Python extension, the workspace and then PATH", () => {
  assert.deepEqual(commands({ setting: "/a/python", selectedInPythonExtension: ["/b/python"] }), [
    "/a/python",
    "/b/python",
    inVenv,
    system,
    conda,
  ]);
});

test("a versioned name and conda in the home folder come last", (t) => {
  const extra = [program("usr/python3.12"), program("miniconda3/bin/python")];
  t.after(() => {
    for (const file of extra) {
      rmSync(file);
    }
  });
  assert.deepEqual(commands({}), [inVenv, system, conda, ...extra]);
});

test("the setting may be a name, a relative path, or start at a known folder", () => {
  const first = (setting: string) => commands({ setting })[0];
  assert.equal(first("python3"), system);
  assert.equal(first("env/python"), path.join(project, "env/python"));
  assert.equal(first(`\${workspaceFolder}/env/python`), path.join(project, "env/python"));
  assert.equal(first("~/env/python"), path.join(os.homedir(), "env/python"));
});

test("an untrusted workspace supplies no interpreter by any route", () => {
  const folders = [path.dirname(inVenv), ".", "", path.dirname(conda)];
  const found = commands({
    trusted: false,
    setting: ".venv/bin/python",
    selectedInPythonExtension: [inVenv],
    searchPath: folders.join(path.delimiter),
  });
  assert.deepEqual(found, [conda]);
});

test("skips what is missing, broken or too old, says why, and takes a real Python", async () => {
  const unsuitable = [
    path.join(root, "absent"),
    program("broken", "exit 1"),
    program("chatty", "echo hello"),
    program("old", `echo '["/old", 3, 9]'`),
  ].map((command) => ({ origin: "a test", command }));
  const reasons: string[] = [];
  assert.equal(await firstSuitable(unsuitable, root, (_, why) => reasons.push(why)), undefined);
  assert.deepEqual(reasons, [
    "there is no such file",
    "it does not run as Python 3",
    "it does not run as Python 3",
    "it is Python 3.9, and torchpit needs 3.10",
  ]);

  // A project's module must not shadow the one that the probe imports.
  writeFileSync(path.join(root, "json.py"), "raise SystemExit(1)\n");
  const real = candidates({ trusted: true, folders: [], searchPath: process.env.PATH ?? "" });
  const python = await firstSuitable([...unsuitable, ...real], root, () => {});
  assert.match(python ?? "", /^\/.*python[\d.]*$/);
});

test("a Python with two names is offered once, and a venv that links to it as well", () => {
  const names = ["usr/python3.12", "project/.venv/bin/python3"].map((n) => path.join(root, n));
  for (const name of names) {
    symlinkSync(system, name);
  }
  const offered = distinct([system, ...names].map((command) => ({ origin: "PATH", command })));
  assert.deepEqual(
    offered.map(({ command }) => command),
    [system, names[1]],
  );
  for (const name of names) {
    rmSync(name);
  }
});
