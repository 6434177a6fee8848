// Generates the screenshots in docs/images from the demo. Requires pngquant.

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";

import { withDemo } from "./demo.ts";

const OUTPUT_DIRECTORY = "../../../../docs/images";
const WIDTH = 1200;
const MARGIN = 7;

await withDemo([], async (browser, { baseUrl }) => {
  const page = await browser.newPage({ viewport: { width: WIDTH, height: 800 } });

  /** Captures from the top of the page to the bottom of the element at `lastSelector`. */
  async function saveScreenshot(name: string, lastSelector: string): Promise<void> {
    const box = await page.locator(lastSelector).first().boundingBox();
    if (!box) throw new Error(`${name} has no ${lastSelector}`);
    const clip = { x: 0, y: 0, width: WIDTH, height: box.y + box.height + MARGIN };
    await page.mouse.move(0, 0);
    const input = await page.screenshot({ fullPage: true, clip });
    writeFileSync(`${OUTPUT_DIRECTORY}/${name}.png`, execFileSync("pngquant", ["--nofs", "-"], { input }));
  }

  await page.goto(baseUrl);
  await saveScreenshot("overview", "#pipelines");
  await page.goto(`${baseUrl}pipeline?workspace=Finance&pipeline=daily_load`);
  await saveScreenshot("pipeline", "#activities");
  await page.getByRole("link", { name: "latest slow run" }).click();
  await saveScreenshot("run", "#findings");
});
