// Light or dark: as the system prefers, until someone chooses.

import { kept } from "./kept";
import { Store } from "./store";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const chosen = kept<boolean>("dark");

export const dark = new Store(false);

function follow(): void {
  const isDark = chosen.value ?? prefersDark.matches;
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  dark.set(isDark);
}

follow();
chosen.subscribe(follow);
prefersDark.addEventListener("change", follow);

/** Choosing what the system prefers follows the system again. */
export const toggleTheme = (): void => chosen.set(dark.value === prefersDark.matches ? !dark.value : undefined);
