// Real systems on loopback, and headless Chromium. Each file of tests starts its own.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { after } from "node:test";
import { setTimeout } from "node:timers/promises";
import { chromium } from "playwright-core";

const PROGRAM = resolve(process.env.EPZILLA ?? "target/release/epzilla");
const PATIENCE_MS = 60_000;

export const PHONE = { viewport: { width: 375, height: 740 }, isMobile: true, hasTouch: true };

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
});
const endings = [() => browser.close()];
after(async () => {
  for (const end of endings) await end();
});

export async function until(what, condition) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await setTimeout(50)) {
    const result = await condition();
    if (result) return result;
  }
  assert.fail(`it has not come about that ${what}`);
}

export class System {
  folder = mkdtempSync(join(tmpdir(), "epzilla-console-"));

  run(...words) {
    const env = { ...process.env, EPZILLA_CONFIG: join(this.folder, "run") };
    return execFileSync(PROGRAM, words, { cwd: this.folder, env, encoding: "utf8", stdio: "pipe" });
  }

  /** `ready` finds the console's address in what the command prints. */
  async start(words, ready = /HTTP API are at (\S+)/) {
    const child = spawn("sh", ["-c", 'exec "$@" 2>&1', "sh", PROGRAM, ...words], {
      cwd: this.folder,
      stdio: ["ignore", "pipe", "ignore"],
    });
    this.child = child;
    const exit = once(child, "exit");
    endings.push(async () => {
      child.kill();
      await exit;
      rmSync(this.folder, { recursive: true });
    });
    for await (const line of createInterface(child.stdout)) {
      if ((this.url = ready.exec(line)?.[1])) break;
    }
    assert(this.url, "the system has not started");
    child.stdout.resume();
    return this;
  }

  up(...flags) {
    return this.start(["up", "--dir", "run", ...flags]);
  }

  /** `up` has a dead member back at once, unless it stands still itself. Returns what lets it go on. */
  holdRestarts() {
    this.child.kill("SIGSTOP");
    return () => this.child.kill("SIGCONT");
  }

  token(holder) {
    return /token = "(.*)"/.exec(readFileSync(join(this.folder, "keys", `${holder}.toml`), "utf8"))[1];
  }

  /** With a body it posts. */
  async api(path, body) {
    const response = await fetch(`${this.url}/v1/${path}`, { method: body === undefined ? "GET" : "POST", body });
    assert.equal(response.status, 200, await response.clone().text());
    return response.json();
  }

  send(stream, ...events) {
    return this.api(`streams/${stream}/events`, events.map((it) => JSON.stringify(it)).join("\n"));
  }

  async sqlOf(name) {
    return (await this.api(`definitions?name=${name}`)).definitions[0]?.sql;
  }

  /**
   * A tab in a browser of its own, for the length of one test. The test fails if a script does, or if the page asks
   * for anything but the system's dispatchers.
   */
  async open(test, address = "", options = {}) {
    const context = await browser.newContext({
      viewport: { width: 1280, height: 800 },
      ignoreHTTPSErrors: true,
      ...options,
    });
    const troubles = [];
    context.setDefaultTimeout(PATIENCE_MS);
    context.on("weberror", (event) => troubles.push(event.error().stack));
    context.on("console", (message) => /Content Security Policy/.test(message.text()) && troubles.push(message.text()));
    context.on("request", (request) => new URL(request.url()).hostname === "127.0.0.1" || troubles.push(request.url()));
    test.after(async () => {
      await context.close();
      assert.deepEqual(troubles, []);
    });
    return this.tab(context, address);
  }

  async tab(context, address) {
    const page = await context.newPage();
    const role =
      (kind) =>
      (name, within = page) =>
        within.getByRole(kind, { name, exact: true });
    Object.assign(page, {
      visit: (address) => page.goto(`${this.url}/#/${address}`),
      see: (text, within = page) => within.getByText(text).first().waitFor(),
      button: role("button"),
      link: role("link"),
      card: role("region"),
      field: (label) => page.getByLabel(label, { exact: true }),
      /** Until the main table has so many rows. */
      rows: (count) =>
        until(`there are ${count} rows`, async () => (await page.locator(".table tbody tr").count()) === count),
      /** Until the page has had two more answers to a poll. */
      async polled(path) {
        for (let nth = 0; nth < 2; nth++) await page.waitForResponse((response) => response.url().includes(path));
      },
      /** Until all its parts have their first answer. */
      async loaded() {
        await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))));
        await page.waitForFunction(() => document.querySelector("h1") && !document.querySelector(".waiting"));
      },
      /** Replaces the editor's text. `fill` selects behind CodeMirror's back, which then sometimes keeps the old text. */
      async write(text) {
        await page.field("SQL").press("ControlOrMeta+A");
        await page.keyboard.insertText(text);
      },
      async apply() {
        await page.button("Apply").click();
        await page.getByRole("dialog").waitFor({ state: "detached" });
      },
    });
    await page.visit(address);
    return page;
  }
}

/** An HTTP server. `answer` gives the status and the body for a request's text. */
export async function serve(answer) {
  const server = createServer(async (request, response) => {
    const [status, body] = answer(await text(request));
    response.writeHead(status).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  endings.push(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

export const PAYMENTS = `
CREATE STREAM payments (ts TIMESTAMP, card VARCHAR, amount DECIMAL(24, 2), WATERMARK FOR ts AS ts) WITH (idle_timeout = 'never');
CREATE TRIGGER large WITH (severity = 'low') AS
SELECT card, amount FROM payments WHERE amount > 100;
CREATE TRIGGER burst WITH (severity = 'high') AS
SELECT card, count(*) OVER (PARTITION BY card ORDER BY ts RANGE INTERVAL '5' MINUTE PRECEDING) AS payments
FROM payments
QUALIFY payments >= 3;`;

export const payment = (time, card, amount) => ({ ts: `2026-03-01 ${time}`, card, amount });
