/** The platforms that a .vsix can be built for, by VS Code's names, and libcst's wheels for each. */

export interface Target {
  readonly name: string;
  readonly wheelPlatform: string;
  readonly libcst: string;
  readonly pythons: readonly string[];
}

const PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"];
const USUAL = { libcst: "1.10.0", pythons: PYTHONS };

const TARGETS: readonly Target[] = [
  { ...USUAL, name: "linux-x64", wheelPlatform: "manylinux_2_28_x86_64" },
  { ...USUAL, name: "linux-arm64", wheelPlatform: "manylinux_2_28_aarch64" },
  { ...USUAL, name: "alpine-x64", wheelPlatform: "musllinux_1_2_x86_64" },
  { ...USUAL, name: "alpine-arm64", wheelPlatform: "musllinux_1_2_aarch64" },
  { ...USUAL, name: "darwin-arm64", wheelPlatform: "macosx_11_0_arm64" },
  { ...USUAL, name: "win32-x64", wheelPlatform: "win_amd64" },
  { ...USUAL, name: "win32-arm64", wheelPlatform: "win_arm64" },
  // The last release with wheels for Intel Macs.
  {
    name: "darwin-x64",
    wheelPlatform: "macosx_11_0_x86_64",
    libcst: "1.8.6",
    pythons: PYTHONS.slice(0, -1),
  },
];

/** With no name, the platform of this machine. */
export function targetsNamed(names: readonly string[]): readonly Target[] {
  if (names.includes("all")) {
    return TARGETS;
  }
  const host = `${usesMusl() ? "alpine" : process.platform}-${process.arch}`;
  return (names.length > 0 ? names : [host]).map((name) => {
    const target = TARGETS.find((known) => known.name === name);
    if (target === undefined) {
      const known = TARGETS.map((known) => known.name).join(", ");
      throw new Error(`The extension cannot be built for ${name}, only for ${known}.`);
    }
    return target;
  });
}

function usesMusl(): boolean {
  if (process.platform !== "linux") {
    return false;
  }
  const report = process.report.getReport() as { header: { glibcVersionRuntime?: string } };
  return report.header.glibcVersionRuntime === undefined;
}
