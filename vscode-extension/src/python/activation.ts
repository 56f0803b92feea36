/** Recognises the command lines with which a terminal enters and leaves a Python environment. */

const SCRIPT = /(?:^|[\s;(])(?:source|\.|&) .*\bactivate(?:\.\w+)?\b|^\S*[\\/]activate(?:\.\w+)?$/i;
const MANAGER = /\b(?:conda|mamba|micromamba|pyenv) activate\b|^(?:workon|pyenv shell) /;
const LEAVING = /^(?:\w+ )?deactivate$/;

export function activates(command: string): boolean {
  return SCRIPT.test(command) || MANAGER.test(command);
}

/** The activation that is in force after these commands, if it can be run again by itself. */
export function activationAfter(earlier: string | undefined, command: string): string | undefined {
  if (LEAVING.test(command)) {
    return undefined;
  }
  if (!activates(command)) {
    return earlier;
  }
  // PowerShell's own `&` comes first. Any other operator may join something else to it.
  return /[;&|`\n]|\$\(/.test(command.replace(/^& /, "")) ? undefined : command;
}
