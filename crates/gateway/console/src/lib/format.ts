// Numbers and times in words. Times are in UTC, as in alerts, explanations and the command line.

const NOTHING = "–";
const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });

type Maybe<T> = T | null | undefined;

export const number = (value: Maybe<number>): string => (value == null ? NOTHING : whole.format(value));

export const about = (value: Maybe<number>): string => (value == null ? NOTHING : rough.format(value));

export const percent = (value: Maybe<number>): string => (value == null ? NOTHING : `${value}%`);

export const counted = (count: number, noun: string): string => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function inUnits(value: number, units: [size: number, name: string][]): string {
  const [size, name] = units.findLast(([size], nth) => nth === 0 || value >= size) ?? [1, ""];
  return `${Number((value / size).toPrecision(3))} ${name}`;
}

// prettier-ignore
export const bytes = (value: number): string => inUnits(value, [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"]]);

/** Such as `250 ms`, `1.5 s` or `1 min 20 s`. */
export function duration(seconds: Maybe<number>): string {
  if (seconds == null) return NOTHING;
  // prettier-ignore
  const units: [number, string][] = [[0.001, "ms"], [1, "s"], [60, "min"], [3600, "h"], [86400, "d"]];
  const nth = units.findLastIndex(([size]) => seconds >= size);
  const [large, small] = [units[nth], units[nth - 1]];
  if (seconds < 60 || !large || !small) return inUnits(seconds, units);
  const rest = Math.floor((seconds % large[0]) / small[0]);
  return `${Math.floor(seconds / large[0])} ${large[1]}${rest ? ` ${rest} ${small[1]}` : ""}`;
}

/** Such as `2026-03-01 08:00:01`. */
export const time = (when: Maybe<string | number>): string =>
  when == null ? NOTHING : new Date(when).toISOString().replace("T", " ").slice(0, -5);

export const timeOfDay = (when: string | number): string => time(when).slice(-8);
