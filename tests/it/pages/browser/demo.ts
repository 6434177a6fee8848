// Starts the demo and a Chromium browser.

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { type Browser, chromium } from "playwright-core";

const BINARY = resolve("../../../../target/debug/fabric-latency-exporter");
const CATCH_UP_TIMEOUT_SECONDS = 600;
const CHROMIUM_FLAGS = [
  "--disable-lcd-text",
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

export interface Demo {
  /** The URL of the overview page. */
  baseUrl: string;
  /** Runs a command with the demo's config and returns its standard output. */
  runCommand(...args: string[]): string;
}

/** Starts the demo with `flags`, waits until it has caught up, and calls `callback`. */
export async function withDemo(
  flags: string[],
  callback: (browser: Browser, demo: Demo) => Promise<void>,
): Promise<void> {
  await using cleanup = new AsyncDisposableStack();
  const daemon = spawn(BINARY, ["demo", "--web.listen-address=127.0.0.1:0", ...flags], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exitPromise = once(daemon, "exit");
  cleanup.defer(async () => {
    daemon.kill();
    await exitPromise;
  });
  const demo = await parseStartupOutput(daemon);
  await waitUntilCaughtUp(demo.baseUrl);
  const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  await callback(cleanup.use(await chromium.launch({ executablePath, args: CHROMIUM_FLAGS })), demo);
}

async function parseStartupOutput({ stdout }: ChildProcess): Promise<Demo> {
  let baseUrl: string | undefined;
  for await (const line of stdout ? createInterface(stdout) : []) {
    baseUrl ??= /Pages +(.+)/.exec(line)?.[1];
    const config = /Config +(.+)/.exec(line)?.[1];
    if (baseUrl && config) {
      const runCommand = (...args: string[]): string =>
        execFileSync(BINARY, ["--config.file", config, ...args], { encoding: "utf8" });
      return { baseUrl, runCommand };
    }
  }
  throw new Error("the demo exited before it printed its page URL");
}

/** Waits for 3 consecutive seconds without a backlog: the detector runs after the last fetch. */
async function waitUntilCaughtUp(baseUrl: string): Promise<void> {
  let caughtUpSeconds = 0;
  for (let second = 0; second < CATCH_UP_TIMEOUT_SECONDS; second++) {
    const overview = (await (await fetch(`${baseUrl}index.json`)).json()) as { catching_up: unknown };
    caughtUpSeconds = overview.catching_up === null ? caughtUpSeconds + 1 : 0;
    if (caughtUpSeconds === 3) return;
    await sleep(1000);
  }
  throw new Error(`the demo did not catch up within ${CATCH_UP_TIMEOUT_SECONDS} s`);
}
