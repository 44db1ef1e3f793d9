// Every page of `epzilla demo`, at both widths and in both themes.
//
// With UPDATE=1 it writes the API's types and the README's picture anew. With SCREENSHOTS=DIR it saves each page there.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import axe from "axe-core";
import typesOf, { astToString } from "openapi-typescript";
import { PHONE, serve, System, until } from "./harness.js";

const system = await new System().start(["demo"], /the demo runs; open (\S+)/);
const newest = async (filter) => (await system.api(`alerts?order=newest&limit=50&${filter}`)).alerts;
const example = (await newest("trigger=card_testing")).find((it) => it.row.card !== "4000-0000");

test("the demo has all that the console can show", async () => {
  const fired = (await system.api("alerts/counts")).triggers.map((it) => it.name);
  assert.deepEqual(
    ["card_testing", "testing_wave", "impossible_travel", "unconfirmed", "large_payment"].filter(
      (it) => !fired.includes(it),
    ),
    [],
  );
  await until("an alert is late", async () => (await newest("")).some((it) => it.late));
  await until("an alert is withdrawn", async () => (await newest("rejects&text=withdrawn")).length);
  await until("a sink and a source are at work", async () => {
    const { sinks, sources } = await system.api("status");
    return sinks[0].refused === 1 && sinks[0].silenced > 0 && sinks[0].count > 100 && sources[0].count > 0;
  });
  assert.equal((await system.api("definitions/history?name=large_payment")).revisions.length, 2);
});

const ADDRESSES = [
  ...["", "alerts", "rejects", "silences", "triggers", "streams", "history", "start", "members", "sinks", "audit"],
  ...[
    `alerts/${example.id}`,
    "why?trigger=unconfirmed&key=card=4000-0000",
    "triggers/testing_wave",
    "streams/payments",
  ],
  ...["streams/shops", "editor", "editor/card_testing", "sinks/case_desk", "nowhere"],
];
const LOOKS = { "desktop-light": {}, "phone-dark": { ...PHONE, colorScheme: "dark" } };

for (const [look, options] of Object.entries(LOOKS)) {
  test(`every page fits and is accessible: ${look}`, async (t) => {
    const page = await system.open(t, "", options);
    await page.evaluate(axe.source);
    for (const [nth, address] of ADDRESSES.entries()) {
      await page.visit(address);
      await page.loaded();
      if (process.env.SCREENSHOTS)
        await page.screenshot({ path: `${process.env.SCREENSHOTS}/${look}-${nth}.png`, fullPage: true });
      const { violations } = await page.evaluate(() => globalThis.axe.run());
      assert.deepEqual(
        violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
        [],
        address,
      );
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), page.viewportSize().width, address);
      assert.deepEqual(await page.getByRole("alert").allInnerTexts(), [], address);
    }
  });
}

test("the theme follows the system until someone chooses, and a phone has a menu", async (t) => {
  const page = await system.open(t, "", { ...PHONE, colorScheme: "dark" });
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await page.button("Light theme").waitFor();
  assert.equal(await background(), "rgb(15, 19, 24)");
  await page.button("Light theme").click();
  await page.reload();
  await page.button("Menu").click();
  await page.link("Silences").click();
  await page.see("the fraud team's own test card");
  assert.equal(await background(), "rgb(244, 246, 248)");
});

test("the README's picture is an alert with its explanation", async (t) => {
  const [refused] = (await system.api("sinks/case_desk/refused")).refused;
  await system.api(`sinks/case_desk/refused/${refused.id}/resend`, "");
  const page = await system.open(t, `alerts/${example.id}`, { viewport: { width: 1280, height: 690 } });
  await page.see("delivered");
  await page.see("healthy");
  await page.locator(".moment").nth(3).waitFor();
  if (process.env.UPDATE) await page.screenshot({ path: "docs/images/console.png" });
});

test("the console's types are those of the API", async () => {
  const [path, api] = [
    "crates/gateway/console/src/api/schema.d.ts",
    await (await fetch(`${system.url}/openapi.json`)).json(),
  ];
  const types = `// Made from /openapi.json by \`UPDATE=1 npm test\`.\n\n${astToString(await typesOf({ ...api, paths: {} }))}`;
  if (process.env.UPDATE) writeFileSync(path, types);
  assert.equal(readFileSync(path, "utf8"), types);
});

test("another site's page cannot apply anything", async (t) => {
  const page = await system.open(t);
  await page.goto(await serve(() => [200, "Another site"]));
  const drop = (url) =>
    fetch(`${url}/v1/definitions`, { method: "POST", mode: "no-cors", body: "DROP TRIGGER large_payment" }).catch(
      () => {},
    );
  await page.evaluate(drop, system.url);
  assert.match(await system.sqlOf("large_payment"), /1500/);
});
