/** `npm run package [TARGET… | all]`: leaves a .vsix for each, with the server inside. */

import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import { createVSIX } from "@vscode/vsce";
import { build } from "esbuild";
import { bundleServer } from "./server";
import { type Target, targetsNamed } from "./targets";

const EXTENSION = path.join(__dirname, "..");
const DIST = path.join(EXTENSION, "dist");

async function packageFor(target: Target): Promise<void> {
  rmSync(DIST, { recursive: true, force: true });
  await build({
    entryPoints: [path.join(EXTENSION, "src", "extension.ts")],
    outfile: path.join(DIST, "extension.js"),
    bundle: true,
    minify: true,
    platform: "node",
    target: "node20",
    external: ["vscode"],
  });
  cpSync(path.join(EXTENSION, "..", "docs", "images"), path.join(DIST, "images"), {
    recursive: true,
  });
  writeFileSync(path.join(DIST, "README.md"), readmeWithoutImages());
  console.log(`Gathering the server for ${target.name}…`);
  await bundleServer(target, path.join(DIST, "server"));
  await createVSIX({
    cwd: EXTENSION,
    target: target.name,
    dependencies: false,
    allowMissingRepository: true,
    skipLicense: true,
    readmePath: "dist/README.md",
    rewriteRelativeLinks: false,
  });
}

/** VS Code's page for an extension loads images only over HTTPS. The walkthrough has these too. */
function readmeWithoutImages(): string {
  const readme = readFileSync(path.join(EXTENSION, "README.md"), "utf8");
  return readme.replace(/^!\[.*\n+/gm, "");
}

async function main(): Promise<void> {
  const targets = targetsNamed(process.argv.slice(2));
  for (const stale of readdirSync(EXTENSION).filter((name) => name.endsWith(".vsix"))) {
    rmSync(path.join(EXTENSION, stale));
  }
  for (const target of targets) {
    await packageFor(target);
  }
}

main().catch((error) => {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
});
