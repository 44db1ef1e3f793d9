// From an empty system to a first alert, without the docs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { System, until } from "./harness.js";

const system = await new System().up();

async function createAndSend(page) {
  await page.button("3. Create and send").click();
  await page.apply();
}

test("an empty system gives a first step, which leads from pasted events to an alert and its events", async (t) => {
  const page = await system.open(t);
  await page.link("Make a first alert").click();
  await page
    .getByLabel("Paste JSON")
    .fill("ts,sensor,celsius\n2026-03-01 08:00:00,boiler,71.5\n2026-03-01 08:00:10,pump,97.25\n");
  await page.field("Stream's name").fill("readings");
  await page.see("CREATE STREAM readings");
  await page.reload();
  await page.see("WHERE celsius >= 97");
  await createAndSend(page);
  await page.see("Stored 2 events");
  await page.link("readings_high").click();
  await page.see("sensor pump celsius 97.25", page.card("Why it fired"));
});

test("a dropped file is read as it was saved, and gets a name that replaces nothing", async (t) => {
  const page = await system.open(t, "start");
  const bytes = [
    ...Buffer.from(
      "\ufeffZeit;Straße;Höhe\r\n2026-03-01 08:00:00;Zoë;1,5\r\n2026-03-01 08:00:01;Åsa;2,5\r\n",
      "utf16le",
    ),
  ];
  const dataTransfer = await page.evaluateHandle((bytes) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([new Uint8Array(bytes)], "readings.csv", { type: "application/vnd.ms-excel" }));
    return transfer;
  }, bytes);
  await page.getByLabel("Paste JSON").dispatchEvent("drop", { dataTransfer });
  await page.see("CREATE STREAM readings_2");
  await createAndSend(page);
  await page.see("Åsa", page.card("Alerts"));
});

test("every rule of the cookbook fits the example, and fires on it", async (t) => {
  const page = await system.open(t, "start");
  await page.button("Use an example").click();
  await page.field("Alert on").waitFor();
  const recipes = await page.field("Alert on").evaluate((select) => [...select.options].map((it) => it.value));
  assert.deepEqual(recipes, ["high", "burst", "unusual", "silent", "first", "any"]);
  for (const recipe of recipes) {
    await page.field("Stream's name").fill(`for_${recipe}`);
    await page.field("Alert on").selectOption(recipe);
    await page.see(`CREATE TRIGGER for_${recipe}_${recipe}`);
    await createAndSend(page);
    await page.see("Stored 7 events");
    if (recipe === "silent") {
      await page.see("The rule waits for for_silent to pass");
      system.run("advance", "2999-01-01", "--stream", "for_silent", "--force");
    }
    await page.link(`for_${recipe}_${recipe}`).first().waitFor();
    await page.button("Start another").click();
    await page.button("Use an example").click();
  }
});

test("SQL that someone has changed stays, until they ask for the suggestion", async (t) => {
  const page = await system.open(t, "start");
  await page.button("Use an example").click();
  await page.write("-- by hand");
  await page.field("Stream's name").fill("renamed");
  await page.see("The stream renamed reads");
  assert.equal(await page.field("SQL").innerText(), "-- by hand");
  await page.button("Use the suggestion").click();
  await page.see("CREATE STREAM renamed");
});

test("a sample that cannot be read says why", async (t) => {
  const page = await system.open(t, "start");
  await page.getByLabel("Paste JSON").fill("{}\n");
  await page.see("no record has a field");
});

test("a stream's page sends events, shows what was rejected, and stores a retry once", async (t) => {
  const page = await system.open(t, "streams/readings");
  const [input, events] = [
    page.getByLabel("JSON, or CSV"),
    async () => (await system.api("status")).streams.find((it) => it.name === "readings").events,
  ];
  await input.fill('{"ts": "yesterday-ish", "sensor": "fan"}');
  await page.button("Send").click();
  await page.see("Rejected 1");

  const before = await events();
  await input.fill(JSON.stringify({ ts: new Date(), sensor: "kettle", celsius: 99 }));
  await page.route("**/events", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await page.button("Send").click();
  await page.see("cannot be reached");
  await page.button("Send").click();
  await page.see("sensor kettle", page.card("Recent events"));
  await until("the text is cleared", async () => (await input.inputValue()) === "");
  assert.equal(await events(), before + 1);
});
