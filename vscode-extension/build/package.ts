/** `npm run package`: leaves one .vsix, with the server inside, in the extension's folder. */

import { readdirSync, rmSync } from "node:fs";
import * as path from "node:path";
import { createVSIX } from "@vscode/vsce";
import { build } from "esbuild";
import { bundleServer } from "./server";
import { hostTarget, type Target } from "./targets";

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
  console.log(`Gathering the server for ${target.name}…`);
  await bundleServer(target, path.join(DIST, "server"));
  await createVSIX({
    cwd: EXTENSION,
    target: target.name,
    dependencies: false,
    allowMissingRepository: true,
    skipLicense: true,
  });
}

async function main(): Promise<void> {
  for (const stale of readdirSync(EXTENSION).filter((name) => name.endsWith(".vsix"))) {
    rmSync(path.join(EXTENSION, stale));
  }
  await packageFor(hostTarget());
}

main().catch((error) => {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
});
