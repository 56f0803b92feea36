import assert from "node:assert/strict";
import { test } from "node:test";
import { activates, activationAfter } from "../src/python/activation";

test("an activation lasts until the next, or until it is left", () => {
  for (const command of [
    "source .venv/bin/activate",
    ". '/my project/env/bin/activate.fish'",
    "& c:/project/.venv/Scripts/Activate.ps1",
    ".venv\\Scripts\\activate",
    "conda activate train",
    "workon train",
  ]) {
    assert.equal(activationAfter("conda activate base", command), command);
    assert.equal(activationAfter(command, "python activate.py --activate"), command);
    assert.equal(activationAfter(command, "deactivate"), undefined);
  }
});

test("an activation that is joined to another command is never run again", () => {
  for (const command of [
    "source .venv/bin/activate && python train.py",
    "rm -r runs; conda activate train",
    "(Set-ExecutionPolicy -Scope Process RemoteSigned) ; (& c:/env/Scripts/Activate.ps1)",
  ]) {
    assert.ok(activates(command));
    assert.equal(activationAfter("conda activate base", command), undefined);
  }
});
