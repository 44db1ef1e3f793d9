// Writing, trying, applying and taking back a rule.

import assert from "node:assert/strict";
import { test } from "node:test";
import { payment, PAYMENTS, System, until } from "./harness.js";

const system = await new System().up();
await system.api("definitions", PAYMENTS);
await system.send(
  "payments",
  ...[60, 70, 80, 150, 160, 900].map((amount, nth) => payment(`08:0${nth}:00`, `card-${nth}`, amount)),
);

const sqlIn = (page) => page.field("SQL").innerText();

test("the editor highlights, and completes streams and their columns", async (t) => {
  const page = await system.open(t, "editor");
  await page.field("Columns of").waitFor();
  await page.field("SQL").click();
  for (const [typed, offered] of [
    ["SELECT card FROM pay", "payments"],
    [" p WHERE p.am", "amount"],
  ]) {
    await page.keyboard.type(typed);
    await page.getByRole("listbox").getByRole("option", { name: offered }).click();
  }
  assert.equal(await sqlIn(page), "SELECT card FROM payments p WHERE p.amount");
  assert.deepEqual(await page.locator(".cm-content .tok-keyword").allInnerTexts(), ["SELECT", "FROM", "WHERE"]);
  await page.keyboard.type(" > 155");
  await page.button("Run the query").click();
  await page.button("Rows 2").waitFor();
});

test("a mistake is marked in its place, also after letters of several bytes", async (t) => {
  const page = await system.open(t, "editor");
  await page.write("CREATE TRIGGER odd AS\nSELECT 'größe 🙂' AS size, amuont FROM payments");
  await page.see("did you mean `amount`?");
  assert.equal(await page.locator(".cm-lintRange-error").innerText(), "amuont");
  await page.getByRole("button", { name: "Line 2" }).click();
  await page.keyboard.type("amount");
  await page.locator(".remarks li").waitFor({ state: "detached" });
});

test("a stream shows its columns and its last events", async (t) => {
  const page = await system.open(t, "streams");
  await page.link("payments").click();
  await page.see("DECIMAL(24,2)", page.card("Columns"));
  await page.rows(6);
  assert.match(await page.card("Recent events").getByRole("row").nth(1).innerText(), /08:05:00.*card-5.*900\.00/s);
});

test("a draft survives Back, a reload, another tab and a closed tab, until it is discarded", async (t) => {
  const page = await system.open(t, "triggers/large");
  await page.link("Edit").click();
  await page.write("-- half a thought");
  await page.goBack();
  await page.card("Definition").waitFor();
  await page.goForward();
  assert.equal(await sqlIn(page), "-- half a thought");
  await page.reload();
  assert.equal(await sqlIn(page), "-- half a thought");
  const second = await system.tab(page.context(), "editor/large");
  await second.write("-- another thought");
  await page.reload();
  assert.equal(await sqlIn(page), "-- half a thought");
  await Promise.all([page.close(), second.close()]);
  const other = await system.tab(page.context(), "editor/large");
  assert.equal(await sqlIn(other), "-- another thought");
  await other.button("Discard the draft").click();
  await other.see("amount > 100");
});

test("a back-test charts what is gained and lost, and the review shows the diff before it is applied", async (t) => {
  const page = await system.open(t, "editor/large");
  await page.write((await system.sqlOf("large")).replace("amount > 100", "amount BETWEEN 55 AND 500"));
  await page.button("Back-test").click();
  await page.getByRole("img", { name: "The rows over time" }).waitFor();
  assert.deepEqual(
    (await page.locator(".tab").allTextContents()).map((it) => it.trim()),
    ["Gained 3", "Lost 1", "Kept 2"],
  );
  await page.button("Lost 1").click();
  await page.getByRole("row", { name: /lost large.*card-5/ }).waitFor();

  await page.button("Review and apply").click();
  assert.match(await page.locator("dialog del").innerText(), /amount > 100/);
  assert.match(await page.locator("dialog ins").innerText(), /BETWEEN 55/);
  assert.match(await system.sqlOf("large"), /amount > 100/);
  await page.apply();
  await page.see("BETWEEN 55", page.card("Definition"));
});

test("the history rolls a change back", async (t) => {
  const page = await system.open(t, "triggers/large");
  await page.button("Roll back", page.getByRole("article", { name: "Edition 2" })).click();
  assert.match(await page.locator("dialog ins").innerText(), /amount > 100/);
  await page.apply();
  await page.see("amount > 100", page.card("Definition"));
});

test("the review says what happens to state, and a loss needs a second yes", async (t) => {
  const [page, live] = [await system.open(t, "editor/burst"), await system.sqlOf("burst")];
  for (const [from, to, effect] of [
    [">= 3", ">= 4", "It keeps its state"],
    ["'5' MINUTE", "'5' HOUR", "built from the retained events"],
  ]) {
    await page.write(live.replace(from, to));
    await page.button("Review and apply").click();
    await page.see(effect);
    await page.keyboard.press("Escape");
  }
  await system.api("definitions", "CREATE TABLE blocked (card VARCHAR PRIMARY KEY, why VARCHAR)");
  await system.send("blocked", { card: "c", why: "stolen" });
  await page.visit("editor/blocked");
  await page.see("CREATE TABLE blocked");
  await page.write("CREATE TABLE blocked (card VARCHAR PRIMARY KEY)");
  await page.button("Review and apply").click();
  await page.see("rows that it has now are lost");
  assert(await page.button("Apply").isDisabled());
  await page.getByLabel("Go ahead").check();
  await page.apply();
  assert.doesNotMatch(await system.sqlOf("blocked"), /why/);
});

test("a table is edited with its rows, and a dialog stays until its apply has ended", async (t) => {
  await system.api("definitions", "CREATE TABLE shops (shop VARCHAR); INSERT INTO shops VALUES ('a'), ('b')");
  const page = await system.open(t, "editor/shops");
  await page.button("Review and apply").click();
  await page.see(/Nothing would change|It changes the rows/);
  assert.doesNotMatch(await page.getByRole("dialog").innerText(), /removes/);
  await page.keyboard.press("Escape");

  await page.write((await sqlIn(page)).replace("('b')", "('c')"));
  await page.button("Review and apply").click();
  await page.see("It removes 1 row");
  const held = new Promise((hold) => page.route(/if_unchanged/, hold));
  await page.button("Apply").click();
  const request = await held;
  await page.keyboard.press("Escape");
  await page.locator("dialog[open] button:disabled").getByText("Cancel").waitFor();
  await request.continue();
  await page.see("shop c", page.card("Some rows"));
});

test("applying does not overwrite a trigger that someone else has made since the review", async (t) => {
  const page = await system.open(t, "editor");
  const [mine, theirs] = [1, 2].map(
    (amount) => `CREATE TRIGGER shared AS SELECT card FROM payments WHERE amount = ${amount}`,
  );
  await page.write(mine);
  await page.button("Review and apply").click();
  await page.see("created", page.getByRole("dialog"));
  await system.api("definitions", theirs);
  await page.button("Apply").click();
  await page.see("Nothing was applied");
  assert.match(await page.locator("dialog del").innerText(), /amount = 2/);
  assert.equal(await system.sqlOf("shared"), theirs);
  await page.apply();
  assert.equal(await system.sqlOf("shared"), mine);

  await page.link("Edit").click();
  await page.write(`${mine}0`);
  await system.api("definitions", theirs);
  await page.see("changed since you began this draft");
});

test("a trigger of any name and owner is paused, resumed, dropped and brought back", async (t) => {
  const name = 'odd "name"; /?#%';
  await system.api(
    "definitions?owner=risk",
    `CREATE TRIGGER "${name.replaceAll('"', '""')}" AS SELECT card FROM payments`,
  );
  const page = await system.open(t, "triggers");
  const becomes = (state) =>
    until(`it is ${state}`, async () => (await system.api("status?text=odd")).triggers[0]?.state === state);
  await page.link(name).click();
  for (const [action, state] of [
    ["Pause", "paused"],
    ["Resume", "running"],
    ["Drop", undefined],
  ]) {
    await page.button(action).click();
    await page.apply();
    await becomes(state);
  }
  await page.see("There is no such trigger");
  for (const word of ["paused", "resumed"]) await page.see(word, page.card("History"));
  await page.button("Roll back", page.getByRole("article").filter({ hasText: "dropped" })).click();
  await page.apply();
  await becomes("running");
});

test("the keyboard alone reaches a rule, changes it and applies it", async (t) => {
  const page = await system.open(t, "triggers");
  async function tabTo(target) {
    await target.waitFor();
    await until(
      "it has the focus",
      async () => (await page.keyboard.press("Tab"), target.evaluate((it) => it === document.activeElement)),
    );
  }
  for (const target of [page.link("large"), page.link("Edit")]) {
    await tabTo(target);
    await page.polled("/v1/status");
    await page.keyboard.press("Enter");
  }
  await tabTo(page.field("SQL"));
  for (const key of ["Control+End", "Backspace", "Backspace", "0"]) await page.keyboard.press(key);
  await tabTo(page.button("Review and apply"));
  await page.keyboard.press("Enter");
  await page.locator("dialog ins").waitFor();
  await tabTo(page.button("Apply"));
  await page.keyboard.press("Enter");
  await page.see("amount > 1000", page.card("Definition"));
});
