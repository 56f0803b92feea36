/** Reads what debugpy says of an exception, and of a program's end. */

const FRAME = / {2}File ".*\n(?: {4}.*\n)*/g;
const STACK = new RegExp(
  `(?<=^|(?:another exception occurred|the following exception):\\n\\n)(?:${FRAME.source})+`,
  "g",
);

/**
 * The text that Python would have printed, from the `stackTrace` of an `exceptionInfo` response.
 * That has its frames from the inside out, and no header.
 */
export function asTraceback(stackTrace: string): string {
  return stackTrace.replaceAll("\r\n", "\n").replace(STACK, (stack) => {
    const frames = stack.match(FRAME) ?? [];
    return `Traceback (most recent call last):\n${frames.reverse().join("")}`;
  });
}

const STOPPING = ["terminate", "disconnect", "restart"];

/** On Windows, debugpy gives a program that the user stops the exit code 0. */
export class Ending {
  private wasStopped = false;

  /** To be told of each request to the adapter. */
  onRequest(command: string | undefined): void {
    this.wasStopped ||= STOPPING.includes(command ?? "");
  }

  isSuccess(exitCode: number | undefined): boolean {
    return exitCode === 0 && !this.wasStopped;
  }
}
