// The console: a single page that works through the public HTTP API alone.
//
// `api/` calls and polls that API, `lib/` has what draws nothing, `ui/` the parts that know no route, `parts/` those that
// several pages share, and `app/` the frame around `pages/`.

import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/frame.css";
import "./styles/ui.css";
import "./styles/parts.css";

import { QueryClientProvider } from "@tanstack/preact-query";
import { render } from "preact";
import { cache } from "./api/queries";
import { App } from "./app/App";
import { spellOutHiddenCharacters } from "./lib/text";

spellOutHiddenCharacters();
// A file that misses its target would take the console's place.
for (const name of ["dragover", "drop"] as const) {
  addEventListener(name, (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  });
}

render(
  <QueryClientProvider client={cache}>
    <App />
  </QueryClientProvider>,
  document.body,
);
