/** Keeps text from logs from acting where it is shown or typed. */

/** VS Code makes a link, even to a command, of `[label](target)` in a plain message. */
export function asNotification(text: string): string {
  return text.replace(/\s+/g, " ").replace(/\](?=\()/g, "] ");
}

/** Whether reading a command line tells what a shell would do with it. */
export function isAllVisible(command: string): boolean {
  return !/\p{C}/u.test(command.replace(/(?<=\S) ?\n(?= *\S)/g, " "));
}

export function assignments(variables: Readonly<Record<string, string>>): string {
  return Object.entries(variables)
    .map(([name, value]) => `${name}=${value}`)
    .join(" ");
}
