import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as settle } from "node:timers/promises";
import {
  MAX_BACKLOG,
  MAX_PIECE,
  type Receiver,
  Relay,
  type TerminalOutput,
  thinned,
} from "../src/output/relay";

const CRASH = 'Traceback (most recent call last):\n  File "a.py", line 1\nRuntimeError: no\n';

/** Takes nothing until `becomeReady`, like a server that is still starting. */
class SlowReceiver implements Receiver {
  started = false;
  readonly received: TerminalOutput[] = [];
  private open = () => {};
  private readonly ready = new Promise<void>((resolve) => {
    this.open = resolve;
  });

  start(): void {
    this.started = true;
  }

  async send(output: TerminalOutput): Promise<void> {
    await this.ready;
    this.received.push(output);
  }

  async becomeReady(): Promise<void> {
    this.open();
    await settle();
  }

  text(id = this.received[0]?.id): string {
    return this.received.flatMap((output) => (output.id === id ? output.text : [])).join("");
  }
}

async function* stream(...chunks: string[]): AsyncGenerator<string> {
  yield* chunks;
}

async function relayed(...chunks: string[]): Promise<SlowReceiver> {
  const receiver = new SlowReceiver();
  await new Relay(receiver).follow(stream(...chunks), { id: "1", cwd: "file:///project" });
  await receiver.becomeReady();
  return receiver;
}

test("output without Python trouble starts nothing", async () => {
  const receiver = await relayed("train.py\r\n", "error[E0308]: mismatched types\r\n");
  assert.equal(receiver.started, false);
  assert.deepEqual(receiver.received, []);
});

test("a traceback starts the server and waits for it, with what came before", async () => {
  const receiver = await relayed("epoch 1\n", CRASH.slice(0, 5), CRASH.slice(5), "bye");
  assert.equal(receiver.started, true);
  assert.equal(receiver.text(), `epoch 1\n${CRASH}bye`);
  assert.deepEqual(
    receiver.received.filter(({ done }) => done),
    receiver.received.slice(-1),
  );
  assert.ok(receiver.received.every(({ cwd }) => cwd === "file:///project"));
});

test("a coloured warning starts the server", async () => {
  const receiver = await relayed("/p/a.py:3: \x1b[33mUserWarning\x1b[0m: careful\n");
  assert.equal(receiver.started, true);
});

test("a crash is sent while its command still runs", async () => {
  const receiver = new SlowReceiver();
  await receiver.becomeReady();
  let seenMeanwhile = "";
  async function* nestedShell() {
    yield CRASH;
    await settle();
    seenMeanwhile = receiver.text();
  }
  await new Relay(receiver).follow(nestedShell(), { id: "b" });
  assert.equal(seenMeanwhile, CRASH);
});

test("a running server gets all output, each command under its own id", async () => {
  const receiver = new SlowReceiver();
  receiver.start();
  const relay = new Relay(receiver);
  await Promise.all([
    relay.follow(stream("a", "1\n", "a2\n"), { id: "a" }),
    relay.follow(stream("b1\n", "b", "2\n"), { id: "b" }),
  ]);
  await receiver.becomeReady();
  const ids = new Set(receiver.received.map(({ id }) => id));
  assert.deepEqual([...ids].map((id) => receiver.text(id)).sort(), ["a1\na2\n", "b1\nb2\n"]);
});

test("before the server is wanted, only the last whole lines are held", async () => {
  const receiver = await relayed("loss 0.25\n".repeat(MAX_PIECE), CRASH);
  assert.equal(receiver.text(), "loss 0.25\n".repeat(MAX_PIECE / 10) + CRASH);
});

test("a flood loses its oldest lines, but not its crash nor another command's end", async () => {
  const receiver = new SlowReceiver();
  receiver.start();
  const relay = new Relay(receiver);
  await relay.follow(stream("first\n"), { id: "b" });
  await relay.follow(stream(`${"=".repeat(99)}\n`.repeat(MAX_BACKLOG / 50) + CRASH), { id: "b" });
  await receiver.becomeReady();

  const flood = receiver.text(receiver.received.at(-1)?.id);
  assert.ok(flood.endsWith(CRASH));
  assert.ok(flood.length <= MAX_BACKLOG && flood.length > MAX_BACKLOG - MAX_PIECE);
  assert.ok(receiver.received.every(({ text }) => text.length <= MAX_PIECE));
  assert.equal(receiver.received.filter(({ done }) => done).length, 2);
});

test("a stream that breaks still ends its command", async () => {
  const receiver = new SlowReceiver();
  async function* broken() {
    yield CRASH;
    throw new Error("terminal closed");
  }
  await assert.rejects(new Relay(receiver).follow(broken(), { id: "b" }), /terminal closed/);
  await receiver.becomeReady();
  assert.equal(receiver.text(), CRASH);
  assert.equal(receiver.received.at(-1)?.done, true);
});

test("a whole log loses its progress bars, and only then its start", async () => {
  const bars = "\r 50%|█████     |".repeat(MAX_BACKLOG / 10);
  assert.deepEqual(await thinned(`${CRASH}${bars}\rdone`), {
    text: `${CRASH}done\n`,
    isCut: false,
  });
  const { text, isCut } = await thinned(`${"=".repeat(99)}\n`.repeat(MAX_BACKLOG / 50) + CRASH);
  assert.ok(isCut && text.length <= MAX_BACKLOG && text.endsWith(`${CRASH}\n`));
});
