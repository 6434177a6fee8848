// Navigates from the overview to the root cause that the demo injects, behind a path prefix, at
// desktop and phone widths. No page may log an error, load a resource or overflow horizontally.

import assert from "node:assert/strict";
import type { BrowserContextOptions, Locator, Page } from "playwright-core";

import { withDemo } from "./demo.ts";

const CONTEXT_OPTIONS: BrowserContextOptions[] = [
  { viewport: { width: 1280, height: 800 }, colorScheme: "light" },
  { viewport: { width: 375, height: 740 }, colorScheme: "dark", javaScriptEnabled: false },
];

async function followLink(page: Page, link: Locator, url: RegExp): Promise<void> {
  await link.click();
  await page.waitForURL(url);
  await assertLayout(page);
}

async function assertLayout(page: Page): Promise<void> {
  const { layout, overflow } = await page.locator("main").evaluate((main) => ({
    layout: getComputedStyle(main).display,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  }));
  assert.equal(layout, "grid", `the stylesheet was blocked on ${page.url()}`);
  assert.equal(overflow, 0, `${page.url()} overflows horizontally`);
}

async function checkRootCause(page: Page): Promise<void> {
  assert.match(await page.locator("header.top").innerText(), /Simulated/);
  const regressionLink = page.locator("#regressions").getByRole("link", { name: "daily_load" });
  await followLink(page, regressionLink, /\/fabric\/pipelines\//);
  assert.match(await page.locator("#regression").innerText(), /queueing in “Allocate costs”/);

  await followLink(page, page.getByRole("link", { name: "latest slow run" }), /\/fabric\/runs\//);
  const rootCauseText = await page.locator("#verdict").innerText();
  assert.match(rootCauseText, /“Allocate costs”/);
  assert.match(rootCauseText, /queue/);

  // The injected queue time is 105 minutes of a run of about 160 minutes.
  const row = page.locator(".root-cause > summary");
  assert.match(await row.innerText(), /Allocate costs/);
  const queue = await row.locator("rect.queued").boundingBox();
  const axis = await row.locator(".strip").boundingBox();
  assert.ok(queue && axis && queue.width > axis.width / 2, "the queue is not drawn to scale");
}

async function checkLoopExpansion(page: Page): Promise<void> {
  const iterationRow = page.getByText(/^no\. \d+/).first();
  assert.equal(await iterationRow.isVisible(), false);
  await page.getByText("Slowest iterations").first().click();
  assert.equal(await iterationRow.isVisible(), true);
}

async function checkSearch(page: Page): Promise<void> {
  await followLink(page, page.getByRole("link", { name: "Fabric latency" }), /\/fabric\/$/);
  await page.getByRole("searchbox").fill("platform estate");
  await followLink(page, page.getByRole("button", { name: "Search" }), /q=platform\+estate/);
  const resultLinks = page.locator("#pipelines tbody").getByRole("link");
  assert.deepEqual(await resultLinks.allInnerTexts(), ["estate_load"]);
  await followLink(page, resultLinks, /\/fabric\/pipelines\//);

  // During an active run, the previous run may be too old for the demo to have its evidence.
  if (await page.getByRole("link", { name: "current run" }).isVisible()) return;
  const completedRow = page.locator("#runs tr", { hasText: "completed" }).first();
  await followLink(page, completedRow.getByRole("link"), /\/fabric\/runs\//);
  assert.match(await page.locator(".facts").first().innerText(), /2,185 activities/);
  assert.match(await page.locator("#capacity").innerText(), /\d+% used and not throttled/);
  assert.match(await page.locator("#efficiency").innerText(), /\d+%\s+of executor cores/);
  assert.match(await page.locator("#warehouse").innerText(), /\d+ quer(y|ies) overlapped/);
}

await withDemo(["--web.external-url=http://127.0.0.1/fabric"], async (browser, demo) => {
  const { baseUrl } = demo;
  const standaloneHtml = demo.runCommand("explain", "daily_load", "--format", "html");
  for (const options of CONTEXT_OPTIONS) {
    const page = await browser.newPage(options);
    const errors: string[] = [];
    page.on("console", (message) => errors.push(message.text()));
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("request", (request) => {
      const isOwnPage = request.isNavigationRequest() && request.url().startsWith(baseUrl);
      if (!isOwnPage) errors.push(`unexpected request: ${request.url()}`);
    });

    await page.goto(baseUrl);
    await assertLayout(page);
    await checkRootCause(page);
    await checkLoopExpansion(page);
    await checkSearch(page);
    // Leave the served page first: its Content-Security-Policy would apply in addition to the file's.
    await page.goto("about:blank");
    await page.setContent(standaloneHtml);
    await assertLayout(page);
    assert.match(await page.locator("h1").innerText(), /daily_load/);
    assert.deepEqual(errors, []);
    console.log(`passed at ${options.viewport?.width} px, ${options.colorScheme}`);
  }
});
