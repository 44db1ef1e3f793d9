// With 20,000 triggers and 1,000,000 alerts, the browser gets only what it shows.

import assert from "node:assert/strict";
import { test } from "node:test";
import { System, until } from "./harness.js";

const [TRIGGERS, ALERTS, AT_ONCE] = [20_000, 1_000_000, 200_000];
const MOST_ANSWER_BYTES = 100_000;

const system = await new System().up();
const rules = Array.from(
  { length: TRIGGERS },
  (_, n) => `CREATE TRIGGER watch_${n} AS SELECT card FROM e WHERE list = ${n};`,
);
await system.api(
  "definitions",
  `CREATE STREAM e (ts TIMESTAMP FORMAT 'epoch_s', list INT, card VARCHAR, WATERMARK FOR ts AS ts);${rules.join("\n")}`,
);
for (let first = 0; first < ALERTS; first += AT_ONCE) {
  const lines = Array.from({ length: AT_ONCE }, (_, nth) => first + nth).map(
    (n) => `${1_770_000_000 + n},${n % TRIGGERS},card-${n}-x`,
  );
  const send = () =>
    fetch(`${system.url}/v1/streams/e/events`, { method: "POST", body: `ts,list,card\n${lines.join("\n")}` });
  await until("the system takes them", async () => (await send()).ok);
}

async function open(t, address) {
  const [page, large] = [await system.open(t, address), []];
  page.on("response", (response) => {
    if (response.url().includes("/v1/") && response.headers()["content-length"] > MOST_ANSWER_BYTES)
      large.push(response.url());
  });
  t.after(() => assert.deepEqual(large, []));
  return page;
}

test("all the alerts are counted, and the oldest is found by its text and explained", async (t) => {
  const page = await open(t, "alerts");
  await page.getByRole("heading", { name: "1,000,000 alerts", exact: true }).waitFor();
  await page.rows(50);
  await page.field("Text").fill("card-0-x");
  await page.rows(1);
  await page.link("watch_0").click();
  await page.see("list 0 card card-0-x", page.card("Why it fired"));
});

test("any trigger is found, shown and changed", async (t) => {
  const page = await open(t, "");
  await page.see("20,000 triggers");
  await page.link("Triggers").click();
  await page.link("Next").click();
  await page.see("51–100 of 20,000");
  await page.field("Search").fill("WATCH_19999");
  await page.see("1–1 of 1");
  await page.link("watch_19999").click();
  await page.getByRole("img", { name: "50 alerts over time" }).waitFor();
  await page.link("Edit").click();
  await page.write("CREATE TRIGGER watch_19999 AS SELECT card FROM e WHERE list >= 19998");
  await page.see("card-999999-x", page.card("Recent events"));
  await page.button("Back-test").click();
  await page.button("Gained 50").waitFor();
  await page.button("Review and apply").click();
  await page.apply();
  await page.see("list >= 19998", page.card("Definition"));
});
