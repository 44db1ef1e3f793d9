// Signing in and out, and what a team's token sees.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { System, until } from "./harness.js";

const system = new System();
system.run("keys", "keys");
system.run("keys", "keys", "--add", "fraud", "--may", "apply,subscribe", "--owner", "fraud");
system.run("keys", "keys", "--add", "short", "--may", "apply,subscribe");
await system.up("--credentials", "keys/member.toml");
const admin = (...words) => system.run(...words, "--credentials", "keys/admin.toml");
admin("apply", "-e", "CREATE STREAM e (n BIGINT)");
admin("apply", "--owner", "fraud", "-e", "CREATE TRIGGER ours WITH (level = 'high') AS SELECT n FROM e WHERE n = 1");
admin("apply", "--owner", "audit", "-e", "CREATE TRIGGER hidden_rule AS SELECT n FROM e WHERE n > 1");
admin(
  "apply",
  "--owner",
  "audit",
  "-e",
  "CREATE SINK hidden_sink WITH (type = 'webhook', url = 'http://127.0.0.1:1', labels = 'level=never')",
);
writeFileSync(join(system.folder, "e.csv"), "n\n1\n2\n3\n");
admin("send", "e", "e.csv");

async function signIn(page, text) {
  await page.field("Token").fill(text);
  await page.button("Sign in").click();
}

test("a wrong token leaves the form, and one in curly quotes or with its line is taken", async (t) => {
  const [page, token] = [await system.open(t, "alerts?trigger=ours"), system.token("admin")];
  await signIn(page, `${token.slice(0, 9)}”${token.slice(9)}`);
  await page.see("A token has no “””");
  await signIn(page, "nonsense");
  await page.see("That token is not accepted");
  await page.reload();
  for (const pasted of [` “${token}” `, `version = 1 token = "${token}"`]) {
    await signIn(page, pasted);
    await page.see("1 alert");
    await page.button("Sign out admin").click();
  }
});

test("a team sees its own part on every page, and in every answer", async (t) => {
  const [page, answers] = [await system.open(t), []];
  page.on("response", (response) => response.url().includes("/v1/") && answers.push(response.text().catch(() => "")));
  await signIn(page, system.token("fraud"));
  await page.see("1 stream, 1 trigger");
  const pages = await page.locator("nav a").evaluateAll((all) => all.map((it) => it.hash.slice(2)));
  assert.deepEqual(
    ["audit", "start", "editor"].filter((it) => pages.includes(it)),
    ["editor"],
  );
  for (const address of [...pages, "triggers/ours", "streams/e"]) {
    await page.visit(address);
    await page.loaded();
  }
  assert.doesNotMatch((await Promise.all(answers)).join(), /hidden_/);
  await page.visit("alerts");
  await page.see("1 alert");
  const theirs = JSON.parse(admin("tail", "--no-follow", "-t", "hidden_rule", "-n", "1"));
  await page.visit(`alerts/${theirs.id}?cursor=${theirs.cursor}`);
  await page.see("no alert that is still kept");
  await page.visit("audit");
  await page.see("This page needs a token with admin");
});

test("a team applies as its owner, and signing out leaves neither token nor draft", async (t) => {
  const page = await system.open(t, "editor");
  await signIn(page, system.token("fraud"));
  await page.write("CREATE TRIGGER spy AS SELECT n FROM hidden_rule");
  await page.locator(".remarks .bad").waitFor();
  await page.write("CREATE TRIGGER more_of_ours AS SELECT n FROM e");
  await page.button("Review and apply").click();
  await page.apply();
  await page.see("Owned by fraud");
  await page.link("Editor").click();
  await page.write("-- our secret plan");
  page.once("dialog", (question) => question.accept());
  await page.button("Sign out fraud").click();
  await page.field("Token").waitFor();
  const stored = await page.evaluate(() => JSON.stringify([localStorage, sessionStorage]));
  assert(!stored.includes("secret plan") && !stored.includes(system.token("fraud")), stored);
});

test("a token that only subscribes gets the alerts, and nothing that would fail", async (t) => {
  const [page, failed] = [await system.open(t), []];
  await signIn(page, system.token("subscribe"));
  await page.link("ours").waitFor();
  page.on("response", (response) => response.ok() || failed.push(response.url()));
  await page.link("ours").click();
  await page.see("are for a token that also has the right apply");
  await page.polled("/v1/alerts/");
  assert.deepEqual(
    [
      await page
        .locator("nav a")
        .allInnerTexts()
        .then((all) => all.map((it) => it.trim())),
      failed,
    ],
    [["Alerts", "Rejects"], []],
  );
});

test("a token that is revoked leads back to the form, and its draft waits for it alone", async (t) => {
  const page = await system.open(t, "editor");
  await signIn(page, system.token("short"));
  await page.write("SELECT 'not lost' AS x FROM e");
  await page.button("Run the query").click();
  await page.button("Rows 3").waitFor();
  admin("revoke", "short");
  await page.see(/not accepted.*revoked/);
  await signIn(page, system.token("fraud"));
  await page.card("Recent events").waitFor();
  await page.loaded();
  assert.doesNotMatch(await page.locator("main").innerText(), /not lost/);
  await page.button("Sign out fraud").click();
  admin("revoke", "short", "--undo");
  await until("it is accepted again", async () => {
    const headers = { authorization: `Bearer ${system.token("short")}` };
    return (await page.request.get(`${system.url}/v1/token`, { headers })).ok();
  });
  await signIn(page, system.token("short"));
  await page.see("not lost");
});
