// What fired, and why.

import assert from "node:assert/strict";
import { test } from "node:test";
import { payment, PAYMENTS, PHONE, serve, System, until } from "./harness.js";

const system = await new System().up();
const delivered = [];
const desk = await serve((body) => (delivered.push(JSON.parse(body)), [200]));
await system.api(
  "definitions",
  `${PAYMENTS}
  CREATE TRIGGER lonely AS SELECT card FROM payments a WHERE amount = 7 AND NOT EXISTS (
    SELECT 1 FROM payments b WHERE b.card = a.card AND b.ts > a.ts AND b.ts <= a.ts + INTERVAL '1' MINUTE);
  CREATE SINK desk WITH (type = 'webhook', url = '${desk}', labels = 'severity=low|high');`,
);
await system.send(
  "payments",
  ...[0, 1, 2].map((minute) => payment(`08:0${minute}:00`, "thrice", 10 + minute)),
  payment("08:03:00", "twice", 1),
  payment("08:04:00", "twice", 2),
  payment("08:05:00", "alone", 7),
  ...Array.from({ length: 60 }, (_, nth) => payment(`09:${String(nth).padStart(2, "0")}:00`, `card-${nth}`, 200 + nth)),
);
let minutes = 0;
const later = (card, amount) =>
  system.send("payments", payment(`12:${String(minutes++).padStart(2, "0")}:00`, card, amount));

test("a trigger's count leads to the alerts from before the page was opened, page by page", async (t) => {
  const page = await system.open(t, "triggers");
  await page.link("60").click();
  await page.getByRole("img", { name: "60 alerts over time" }).waitFor();
  await page.rows(50);
  await page.link("Older").click();
  await page.rows(10);
  await page.see("card card-0 ");
  await page.goBack();
  await page.rows(50);
});

test("text, trigger, label and time filter them, and Back and reload keep the filters", async (t) => {
  const page = await system.open(t, "alerts");
  await page.see("62 alerts");
  await page.field("Label").fill("severity=high");
  await page.rows(1);
  await page.field("Label").fill("severity=low");
  await page.field("Text").fill("CARD-1");
  await page.rows(11);
  await page.field("Time").selectOption("between");
  await page.field("From (UTC)").fill("2026-03-01 09:12");
  await page.field("Until (UTC)").fill("2026-03-01 09:15");
  await page.rows(3);
  await page.link("large").first().click();
  await page.card("Why it fired").waitFor();
  await page.goBack();
  await page.reload();
  await page.rows(3);
  assert.equal(await page.field("Text").inputValue(), "CARD-1");
  await page.field("Trigger").fill("burst");
  await page.see("No alert matches");
  await page.field("From (UTC)").fill("soon");
  await page.see("the parameter");
});

test("the last minutes have no alert from the far future, and an alert's own value finds it", async (t) => {
  await system.api(
    "definitions",
    "CREATE STREAM air (ts TIMESTAMP, celsius DOUBLE, WATERMARK FOR ts AS ts); CREATE TRIGGER hot AS SELECT celsius FROM air",
  );
  await system.send("air", { ts: new Date(), celsius: 40 }, { ts: "9999-12-31T23:59:59Z", celsius: 41 });
  const page = await system.open(t, "alerts?trigger=hot&since=15m");
  await page.getByRole("heading", { name: "1 alert", exact: true }).waitFor();
  await page.link("hot").click();
  await page.link("40.0").click();
  await page.see("celsius 40.0");
});

test("dragging over the chart narrows the time", async (t) => {
  const page = await system.open(t, "alerts?trigger=large");
  const { x, y, width, height } = await page.locator(".u-over").boundingBox();
  await page.mouse.move(x + width * 0.505, y + height / 2);
  await page.mouse.down();
  await page.mouse.move(x + width * 0.745, y + height / 2, { steps: 5 });
  await page.mouse.up();
  await page.see("15 alerts");
  assert.equal(await page.field("From (UTC)").inputValue(), "2026-03-01T09:30:00Z");
});

test("an alert shows its events on a timeline, its rule and its delivery", async (t) => {
  const page = await system.open(t, "alerts?trigger=burst");
  await page.link("burst").click();
  await page.getByRole("img", { name: "A timeline from 2026-03-01 08:00:00 to 2026-03-01 08:02:00" }).waitFor();
  const events = await page.locator(".moment").allInnerTexts();
  assert.deepEqual(events.map((it) => /^(\d).*amount (\d+)/s.exec(it).slice(1).join(":")).sort(), [
    "1:10",
    "2:11",
    "3:12",
  ]);
  await page.see("QUALIFY payments >= 3", page.card("Its rule"));
  await page.see("delivered", page.card("Delivery"));
});

test("late events show as a late alert and as a withdrawn one", async (t) => {
  await system.send("payments", payment("08:04:30", "twice", 3), payment("08:05:30", "alone", 1));
  const page = await system.open(t, "alerts?trigger=burst,lonely");
  await page.getByRole("row", { name: /burst.*late.*twice/ }).waitFor();
  await page
    .getByRole("row", { name: /lonely.*withdrawn/ })
    .getByRole("link")
    .click();
  await page.see("This alert has been withdrawn");
  await page.see("no witness came by the deadline");
  await page.visit("rejects?text=withdrawn");
  await page.link("Open the alert").click();
  await page.see("This alert has been withdrawn");
});

test("silencing from an alert keeps its like from the sink, until the silence is ended", async (t) => {
  const page = await system.open(t, "alerts?text=card-59");
  await page.link("large").click();
  await page.button("Silence").click();
  await page.getByLabel("column card").check();
  await page.field("Reason").fill("a known customer");
  await page.button("Silence", page.getByRole("dialog")).click();
  await page.see("Such alerts reach no sink until");
  await later("card-59", 901);
  await later("other", 902);
  await until("the other has arrived", () => delivered.some((it) => it.row.amount === 902));
  assert(!delivered.some((it) => it.row.amount === 901));
  await page.visit("alerts?text=901.00");
  await page.link("large").click();
  await page.see("silenced", page.card("Delivery"));
  await page.link("Silences").click();
  await page.see("a known customer");
  await page.button("End").click();
  await page.see("Nothing is silenced");
});

test("it says why nothing fired for a key", async (t) => {
  const page = await system.open(t, "triggers/large");
  await page.link("Why no alert for a key?").click();
  await page.field("Key").fill("card=thrice");
  await page.button("Explain").click();
  await page.see("large did not fire for the 3 events with card = 'thrice'");
  await page.reload();
  await page.see("`amount > 100` is false, with amount = 12.00");
});

test("new alerts come by themselves, and move nothing that has the focus, a selection or the pointer", async (t) => {
  const page = await system.open(t, "alerts?trigger=large");
  const first = () => page.locator(".table tbody tr").first().innerText();
  await page.rows(50);
  await later("live", 500);
  await until("it is shown", async () => /live/.test(await first()));

  const holds = {
    focus: () => page.link("large").nth(2).focus(),
    selection: () =>
      page
        .locator(".values")
        .nth(2)
        .evaluate((it) => getSelection().selectAllChildren(it)),
    pointer: () => page.link("large").nth(2).hover(),
    scrolling: () => page.evaluate(() => scrollTo(0, 900)),
  };
  const state = () =>
    page.evaluate(() => [
      document.activeElement.href,
      getSelection().toString(),
      scrollY,
      document.querySelector(".table").innerText,
    ]);
  for (const [name, hold] of Object.entries(holds)) {
    await hold();
    const before = await state();
    await later(name, 500);
    await page.button("Show the latest").waitFor();
    assert.deepEqual(await state(), before, name);
    await page.mouse.move(0, 0);
    await page.evaluate(() => (document.activeElement.blur(), getSelection().removeAllRanges(), scrollTo(0, 0)));
    await until("it has caught up", async () => (await first()).includes(name));
  }
});

test("Back returns to where the list was scrolled", async (t) => {
  const page = await system.open(t, "alerts?trigger=large");
  await page.link("large").nth(40).scrollIntoViewIfNeeded();
  const before = await page.evaluate(() => scrollY);
  await page.link("large").nth(40).dispatchEvent("click");
  await page.card("Why it fired").waitFor();
  await page.goBack();
  await page.loaded();
  assert.deepEqual([before > 500, await page.evaluate(() => scrollY)], [true, before]);
});

test("a value stays text, turns no neighbour round, and keeps every digit", async (t) => {
  const card = '<img src=x onerror="document.title=1">\u202eevil';
  await system.api(
    "streams/payments/events",
    `{"ts": "2026-03-01 13:00:00", "card": ${JSON.stringify(card)}, "amount": 12345678901234567890.10}`,
  );
  await system.send("payments", payment("13:00:01", card, card));
  const page = await system.open(t, "alerts?text=evil");
  const shown = '<img src=x onerror="document.title=1">\\u{202e}evil';
  async function check(text) {
    await page.see(text);
    await page.loaded();
    assert.deepEqual(
      [await page.locator("main img").count(), (await page.locator("body").textContent()).includes("\u202e")],
      [0, false],
    );
  }
  await check(`card ${shown} amount 12345678901234567890.10`);
  await page.polled("/counts");
  await check("amount 12345678901234567890.10");
  await page.link("large").click();
  await check(shown);
  await page.button("Silence").click();
  await check(`card = ${shown}`);
  for (const address of [
    "rejects?text=evil",
    "streams/payments",
    `why?trigger=large&key=card=${encodeURIComponent(card)}`,
  ]) {
    await page.visit(address);
    await check("u{202e}evil");
  }
});

test("on a phone no value is broken over lines", async (t) => {
  const page = await system.open(t, "alerts?text=card-", PHONE);
  await page.rows(50);
  const lines = await page.locator(".values bdi").evaluateAll((all) => all.map((it) => it.getClientRects().length));
  assert.deepEqual([lines.length, Math.max(...lines)], [200, 1]);
});
