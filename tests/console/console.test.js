// The console in headless Chromium, on `epzilla demo`. With SCREENSHOTS=DIR it saves a picture of each page.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";

const MARKUP = '<img src=x onerror="document.title=1">';
let demo, url, browser, page;
const troubles = [];

const post = async (path, body) => assert.equal((await fetch(url + path, { method: "POST", body })).status, 200);
const visit = (hash) => page.goto(`${url}/#${hash}`);
const see = (text) => page.getByText(text).first().waitFor();
const picture = (name) =>
  process.env.SCREENSHOTS && page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });

before(async () => {
  demo = spawn(process.env.EPZILLA ?? "target/release/epzilla", ["demo"], { stdio: ["ignore", "pipe", "ignore"] });
  for await (const line of createInterface(demo.stdout)) {
    if ((url = line.match(/open (http\S+)/)?.[1])) break;
  }
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  browser = await chromium.launch({ executablePath });
  page = await browser.newPage({ viewport: { width: 1280, height: 760 } });
  page.on("pageerror", (error) => troubles.push(error.message));
  page.on("request", (request) => request.url().startsWith(url) || troubles.push(request.url()));
});

after(async () => {
  await browser?.close();
  demo.kill();
  await once(demo, "exit");
});

test("the topology has every member, the leaders and a rate", async () => {
  await visit("topology");
  await see("Cluster b");
  await page.getByRole("row", { name: /sightings.*Z [\d,.]+ [\d,]+ \d+/ }).waitFor();
  assert.deepEqual([await page.locator(".member").count(), await page.locator(".member .leader").count()], [11, 4]);
  await picture("topology");
});

test("a set is a graph of its strata", async () => {
  await visit("sets");
  await see("stratum 2");
  const first = page.locator("main svg").first();
  assert.deepEqual((await first.locator("a text").allTextContents()).sort(), [
    "cameras",
    "jam",
    "sightings",
    "slow_car",
  ]);
  assert.equal(await first.locator("path").count(), 3);
  await picture("sets");
});

test("the demo's triggers all fire, and say what they wait for", async () => {
  await visit("triggers");
  await page.getByRole("row", { name: /stuck_in_tunnel.*sightings at/ }).waitFor();
  await page.waitForFunction(() =>
    [...document.querySelectorAll("tbody td:nth-child(5)")].every((it) => it.textContent !== "0"),
  );
  await picture("triggers");
});

test("the editor checks, shows the dry run and applies", async () => {
  await visit("editor");
  const [sql, check, apply] = [
    page.getByLabel("SQL"),
    page.getByText("Check"),
    page.getByRole("button", { name: "Apply" }),
  ];
  await sql.fill("CREATE TRIGGER odd AS SELECT plat FROM sightings");
  await check.click();
  await see("did you mean `plate`?");
  assert(await apply.isDisabled());
  await sql.fill("CREATE TRIGGER odd AS\nSELECT plate, speed FROM sightings WHERE speed > 200");
  await check.click();
  await see("Dry run");
  await picture("editor");
  assert.doesNotMatch(await (await fetch(`${url}/v1/definitions`)).text(), /"odd"/);
  await apply.click();
  await see("Applied");
  assert.match(await (await fetch(`${url}/v1/definitions`)).text(), /"odd"/);
});

test("live alerts and rejects show an event's text as text", async () => {
  for (const [hash, speed] of [
    ["alerts", 250],
    ["rejects", MARKUP],
  ]) {
    await visit(hash);
    await see("Following");
    await post("/v1/streams/sightings/events", JSON.stringify({ ts: Date.now(), camera: "N1", plate: MARKUP, speed }));
    await see("<img src=x onerror=");
    assert.equal(await page.locator("main img").count(), 0);
    await picture(hash);
  }
});

test("among 20,000 triggers the document holds one page, and search finds any", async () => {
  const rules = Array.from(
    { length: 20000 },
    (_, n) => `CREATE TRIGGER watch_${n} AS SELECT ts FROM sightings WHERE plate = 'W${n}';`,
  );
  await post("/v1/definitions", rules.join("\n"));
  await visit("triggers");
  await see("of 20,006");
  assert.equal(await page.locator("tbody tr").count(), 100);
  await page.getByRole("searchbox").fill("WATCH_19999");
  await see("1–1 of 1");
  await page.getByRole("link", { name: "set", exact: true }).click();
  await see("The set of watch_19999");
  assert.deepEqual(troubles, []);
});

test("another site's page cannot apply anything", async () => {
  const site = createServer((_, response) => response.end("<p>Another site")).listen(0, "127.0.0.1");
  await once(site, "listening");
  const other = await browser.newPage();
  await other.goto(`http://127.0.0.1:${site.address().port}`);
  const call = (to) =>
    fetch(`${to}/v1/definitions`, { method: "POST", mode: "no-cors", body: "DROP TRIGGER odd" }).then(
      () => {},
      () => {},
    );
  await other.evaluate(call, url);
  await other.close();
  site.close();
  assert.match(await (await fetch(`${url}/v1/definitions`)).text(), /"odd"/);
});
