/** debugpy describes an exception with its frames from the inside out, and with no header. */

const FRAME = / {2}File ".*\n(?: {4}.*\n)*/g;
const STACK = new RegExp(
  `(?<=^|(?:another exception occurred|the following exception):\\n\\n)(?:${FRAME.source})+`,
  "g",
);

/** The text that Python would have printed, from the `stackTrace` of an `exceptionInfo` response. */
export function asTraceback(stackTrace: string): string {
  return stackTrace.replaceAll("\r\n", "\n").replace(STACK, (stack) => {
    const frames = stack.match(FRAME) ?? [];
    return `Traceback (most recent call last):\n${frames.reverse().join("")}`;
  });
}
