// Rates, problems and restarts, and dispatchers that hang or die.

import assert from "node:assert/strict";
import { test } from "node:test";
import { payment, PAYMENTS, serve, System, until } from "./harness.js";

const system = await new System().up("--ha", "--spares", "1");
let isRefusing = true;
const delivered = [];
const desk = await serve((body) =>
  isRefusing ? [422, "no such <b>card</b>"] : (delivered.push(JSON.parse(body).row.card), [200]),
);
await system.api(
  "definitions",
  `${PAYMENTS}
  CREATE SINK desk WITH (type = 'webhook', url = '${desk}', labels = 'severity=low');
  CREATE STREAM log (message VARCHAR) WITH (source = 'nats', url = 'nats://${new URL(desk).host}', stream = 'LOG');`,
);

const members = async () => (await system.api("status?limit=0")).members;
const own = async () => (await members()).find((it) => it.http === system.url);
const health = (page, word) => page.locator(".health").getByText(word, { exact: true }).waitFor();

test("the overview charts events, alerts and delay, and names the trigger that costs most", async (t) => {
  await until("there is a sample", async () => (await system.api("rates")).samples.at(-1)?.alerts_a_second === 0);
  await system.send(
    "payments",
    ...Array.from({ length: 3000 }, (_, nth) => payment("08:00:00", `card-${nth % 1000}`, 1)),
    payment("08:01:00", "last", 1),
  );
  async function total(rate) {
    const { samples } = await system.api("rates");
    const seconds = (nth) => (Date.parse(samples[nth + 1].time) - Date.parse(samples[nth].time)) / 1000;
    return samples.slice(1).reduce((sum, it, nth) => sum + it[rate] * seconds(nth), 0);
  }
  const isAbout = (count, due) => Math.abs(count - due) < due / 20;
  await until(
    "the samples have them",
    async () => isAbout(await total("events_a_second"), 3001) && (await total("alerts_a_second")) > 950,
  );
  const page = await system.open(t);
  for (const title of ["Events a second", "Alerts a second", "Delay of alerts"]) {
    await page
      .getByRole("img", { name: `${title} over time` })
      .locator("canvas")
      .waitFor();
  }
  assert.match(await page.card("The triggers that cost most").getByRole("row").nth(1).innerText(), /^burst/);
});

test("a failing source and alerts that were set aside are problems with a remedy, and a retry delivers", async (t) => {
  await system.send("payments", ...["a", "b", "c"].map((card) => payment("09:00:00", card, 500)));
  const page = await system.open(t);
  await page.see(/What to do: it keeps trying/);
  await page.see("has refused 3 alerts");
  await page.link("Open desk").click();
  await page.rows(3);
  await page.button("Retry").first().click();
  await page.getByRole("alert").getByText("no such <b>card</b>").waitFor();
  isRefusing = false;
  await page.button("Retry").first().click();
  await page.rows(2);
  page.once("dialog", (question) => question.accept());
  await page.button("Discard").first().click();
  await page.rows(1);
  await page.link("large").click();
  await page.button("Retry", page.card("Delivery")).click();
  await page.see("delivered", page.card("Delivery"));
  assert.equal((await system.api("status")).sinks[0].count, 2);
  assert.deepEqual(delivered, ["a", "c"]);

  await page.link("Sinks and sources").click();
  await page.getByRole("row", { name: /log.*nats failing/ }).waitFor();
  await system.api("definitions", "DROP STREAM log");
  await health(page, "healthy");
});

test("the audit record has the latest act first", async (t) => {
  const page = await system.open(t, "audit");
  await page.rows(3);
  assert.match(
    (await page.locator("tbody").innerText()).replaceAll("\n", " "),
    /dropped log.*discard.*created payments/,
  );
});

test("a member that dies and restarts leaves a trace, and so does a move", async (t) => {
  const page = await system.open(t, "members");
  process.kill((await members()).find((it) => it.id === "node-1").pid, "SIGKILL");
  await page.see("node-1 restarted", page.card("Restarts and moves"));
  await health(page, "healthy");
  const {
    shards: [shard],
    moves,
  } = await system.api("status");
  const node = shard.nodes.at(-1);
  const { pid } = (await members()).find((it) => it.id === node);
  process.kill(pid, "SIGSTOP");
  try {
    await page.see(`${node} went down`);
    const move = await until("the spare has its place", async () => (await system.api("status")).moves[moves.length]);
    await page.see(move.what.replaceAll("`", ""), page.card("Restarts and moves"));
  } finally {
    process.kill(pid, "SIGCONT");
  }
  await page.see(`${node} is back`);
  assert.match(system.run("status"), /node-1 +restarted/);
});

test("eight tabs follow the alerts at once, and all stay current", async (t) => {
  const first = await system.open(t, "alerts?trigger=large");
  const tabs = [first];
  while (tabs.length < 8) tabs.push(await system.tab(first.context(), "alerts?trigger=large"));
  await system.send("payments", payment("10:00:00", "for-every-tab", 500));
  for (const tab of tabs) await tab.see("for-every-tab");
  await system.api("definitions", "CREATE TRIGGER broken AS SELECT 1 / (amount - 5) AS x FROM payments");
  await system.send("payments", payment("10:00:01", "zero", 5));
  for (const tab of tabs) await health(tab, "degraded");
  await system.api("definitions", "DROP TRIGGER broken");
});

test("when its dispatcher hangs the page says that it is stale, and recovers by itself", async (t) => {
  const [page, { pid }] = [await system.open(t), await own()];
  await health(page, "healthy");
  process.kill(pid, "SIGSTOP");
  try {
    await page.see(/This dispatcher does not answer.*What you see is from \d\d:\d\d:\d\d UTC/);
    await health(page, "unknown");
    await page.card("Events a second").locator(".figure").getByText("–").waitFor();
  } finally {
    process.kill(pid, "SIGCONT");
  }
  await page.locator(".connection").waitFor({ state: "detached" });
  await health(page, "healthy");
});

test("when its dispatcher dies it blames no working system, and another shows the same view", async (t) => {
  const [page, { id, pid }] = [await system.open(t, "alerts?text=every-tab"), await own()];
  await health(page, "healthy");
  await page.see("for-every-tab");
  const resume = system.holdRestarts();
  t.after(resume);
  process.kill(pid, "SIGKILL");
  await page.see("The system may well be working");
  await health(page, "unknown");
  assert.doesNotMatch(await page.locator("body").innerText(), /unavailable/);
  const offers = page.getByRole("link", { name: "Go on at" });
  assert.deepEqual([await offers.count(), await offers.filter({ hasText: id }).count()], [2, 0]);
  await offers.first().click();
  await page.waitForURL((url) => url.origin !== system.url && url.hash === "#/alerts?text=every-tab");
  await page.see("for-every-tab");
  await page.link("Members").click();
  await page.see(`${id} went down`);
  resume();
  await page.see(`${id} restarted`);
});
