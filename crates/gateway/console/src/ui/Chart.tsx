// A chart over time, drawn by uPlot: lines, or stacked bars.

import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { about, time } from "../lib/format";
import { useStore } from "../lib/store";
import { dark } from "../lib/theme";

export interface Series {
  label: string;
  /** A variable of the style sheet. */
  colour: "accent" | "info" | "warn" | "bad" | "good" | "faint";
  values: (number | null)[];
}

interface Props {
  /** For those who do not see it. */
  description: string;
  /** In seconds since 1970. */
  times: number[];
  series: Series[];
  /** Makes it bars, each from its time on and so many seconds wide. */
  step?: number;
  spell?: (value: number) => string;
  isLogarithmic?: boolean;
  /** Is given the times that someone has dragged over. */
  onZoom?: (since: number, until: number) => void;
}

const HEIGHT = 160;
// prettier-ignore
const TICKS = [
  [365 * 86400, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * 86400, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [86400, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
  [0.001, "{HH}:{mm}:{ss}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
];

/** Each bar reaches to the top of its own and the later series, and is painted over by those. */
function stacked(series: Series[]): (number | null)[][] {
  return series.map(({ values }, nth) =>
    values.map((own, at) => (own ? series.slice(nth).reduce((sum, it) => sum + (it.values[at] ?? 0), 0) : null)),
  );
}

const dataOf = ({ times, series, step }: Props): uPlot.AlignedData => [
  times,
  ...(step ? stacked(series) : series.map((it) => it.values)),
];

const powersOfTen = (most: number) => [0, ...Array.from({ length: Math.log10(most) }, (_, nth) => 10 ** (nth + 1))];

function options(latest: { current: Props }, element: HTMLElement): uPlot.Options {
  const { series, step, spell = about, isLogarithmic, onZoom } = latest.current;
  const style = getComputedStyle(element);
  const colour = (name: string) => style.getPropertyValue(`--${name}`).trim();
  const axis = {
    stroke: colour("muted"),
    font: `11px ${style.fontFamily}`,
    ticks: { show: false },
    grid: { stroke: colour("line"), width: 1 },
  };
  const bars = uPlot.paths.bars?.({
    disp: {
      x0: { unit: 1, values: () => latest.current.times },
      size: { unit: 1, values: () => [0.85 * (latest.current.step ?? 0)] },
    },
  });
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [8, 20, 0, 0],
    tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), "Etc/UTC"),
    scales: {
      x: { range: (_, first, last) => [first, last + (latest.current.step ?? 0)] },
      // Unlike a logarithm, arcsinh takes a zero.
      y: { distr: isLogarithmic ? 4 : 1, range: (_, __, most) => [0, most ? 1.1 * most : 1] },
    },
    axes: [
      { ...axis, grid: { show: false }, size: 36, space: 70, values: TICKS },
      {
        ...axis,
        size: 52,
        space: 24,
        splits: isLogarithmic ? (_, __, ___, most) => powersOfTen(most) : undefined,
        filter: (_, ticks) => ticks.map((it) => (step && it % 1 ? null : it)),
        values: (_, ticks) => ticks.map((it: number | null) => (it === null ? "" : spell(it))),
      },
    ],
    cursor: { y: false, points: { show: !step }, drag: { x: Boolean(onZoom), setScale: false } },
    series: [
      { label: "UTC", value: (_, seconds: number | null) => (seconds === null ? "–" : time(1000 * seconds)) },
      ...series.map((it, nth): uPlot.Series => ({
        label: isLogarithmic ? `${it.label}, on a log scale` : it.label,
        stroke: colour(it.colour),
        fill: colour(it.colour) + (step ? "" : "22"),
        width: step ? 0 : 1.5,
        paths: step ? bars : undefined,
        points: { show: false },
        value(_, __, ___, at) {
          const value = at === null ? null : latest.current.series[nth]?.values[at];
          return value == null ? "–" : spell(value);
        },
      })),
    ],
    hooks: {
      setSelect: [
        (chart) => {
          const { left, width } = chart.select;
          if (width > 4) latest.current.onZoom?.(chart.posToVal(left, "x"), chart.posToVal(left + width, "x"));
          chart.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
        },
      ],
    },
  };
}

export function Chart(props: Props) {
  const [box, chart, latest] = [useRef<HTMLDivElement>(null), useRef<uPlot | null>(null), useRef(props)];
  latest.current = props;
  const isDark = useStore(dark);
  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return;
    const plot = (chart.current = new uPlot(options(latest, element), dataOf(latest.current), element));
    const observer = new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    return () => {
      observer.disconnect();
      plot.destroy();
    };
  }, [box, chart, latest, isDark, props.isLogarithmic]);
  useEffect(() => chart.current?.setData(dataOf(props)));
  return <div class="chart" ref={box} role="img" aria-label={props.description} />;
}

const LEAST_BARS = 30;
const MOST_BARS = 150;
const STEPS = [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400];

/** Sorts weighted times, in seconds, into bars of at least `leastStep`. There is one list for each series. */
export function intoBars(lists: [time: number, count: number][][], leastStep = 1) {
  const all = lists.flat().map(([time]) => time);
  const [first, last] = [all.reduce((a, b) => Math.min(a, b)), all.reduce((a, b) => Math.max(a, b))];
  const wanted = Math.max(leastStep, (last - first) / MOST_BARS);
  const step = STEPS.find((it) => it >= wanted) ?? 86400 * 2 ** Math.ceil(Math.log2(wanted / 86400));
  const end = Math.floor(last / step) + 1;
  const start = Math.min(Math.floor(first / step), end - LEAST_BARS);
  const times = Array.from({ length: end - start }, (_, nth) => (start + nth) * step);
  const values = lists.map((list) => {
    const counts = times.map(() => 0);
    for (const [time, count] of list) {
      const nth = Math.floor(time / step) - start;
      counts[nth] = (counts[nth] ?? 0) + count;
    }
    return counts;
  });
  return { times, step, values };
}
