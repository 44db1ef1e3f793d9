// Builds `built/` from `src/`. With --check it writes nothing, and fails if `built/` is not what it would write.

import { readFile, readdir, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { build } from "esbuild";

const here = import.meta.dirname;

const { outputFiles, metafile } = await build({
  absWorkingDir: here,
  entryPoints: ["src/main.tsx", "src/index.html", "src/icon.svg"],
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: "built",
  bundle: true,
  minify: true,
  lineLimit: 2000,
  format: "esm",
  target: "es2023",
  legalComments: "none",
  banner: { js: "// Built from the console's source. licences.txt has the licences of the libraries in it." },
  metafile: true,
  write: false,
});

/** @type {(folder: string) => Promise<string>} */
async function licence(folder) {
  const file = (await readdir(join(here, folder))).find((name) => /^licen[cs]e/i.test(name));
  if (!file) throw new Error(`${folder} has no licence`);
  return `${folder.replace(/.*node_modules\//, "")}\n\n${await readFile(join(here, folder, file), "utf8")}`;
}

const packages = Object.keys(metafile.inputs).flatMap((path) => /.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
const licences = await Promise.all([...new Set(packages)].sort().map(licence));
const files = new Map(outputFiles.map(({ path, text }) => [basename(path), text]));
files.set("licences.txt", licences.join(`\n${"=".repeat(80)}\n\n`));

for (const [name, text] of files) {
  const path = join(here, "built", name);
  if (!process.argv.includes("--check")) {
    await writeFile(path, text);
  } else if ((await readFile(path, "utf8")) !== text) {
    console.error(`built/${name} does not match the console's source; run \`npm run build\` and commit it`);
    process.exitCode = 1;
  }
}
