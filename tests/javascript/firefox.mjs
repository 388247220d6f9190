// Opens a page in Firefox, which Playwright cannot drive unless it is Playwright's own build.
// Each line of input is a method of the page with its arguments, and gets a line of JSON back.
import { createInterface } from "node:readline";

import puppeteer from "puppeteer-core";

const browser = await puppeteer.launch({
  browser: "firefox",
  executablePath: process.argv[2],
  defaultViewport: { width: 320, height: 640 },
  // With no names resolved and no proxy, Firefox's own services reach nothing.
  extraPrefsFirefox: { "network.dns.disabled": true, "network.proxy.type": 0 },
});
try {
  const page = await browser.newPage();
  for await (const line of createInterface({ input: process.stdin })) {
    const [method, ...parameters] = JSON.parse(line);
    const reply = await page[method](...parameters).then(
      (value) => (method === "evaluate" ? { value } : {}),
      (error) => ({ error: error.message }),
    );
    console.log(JSON.stringify(reply));
  }
} finally {
  await browser.close();
}
