// The answer to a why: its events on a timeline, and its lines with each event as a card.

import { Bell } from "lucide-preact";
import type { Explanation as Answer, Moment } from "../api/types";
import { duration, time, timeOfDay } from "../lib/format";
import { Badge, Time } from "../ui/basics";
import { alertLink } from "./alerts";
import { Values } from "./values";

interface Point {
  label: string;
  kind: "event" | "deadline" | "fired";
  time: number;
}

/** Points that are nearer than this, in percent of the width, are stacked. */
const NEAREST = 6;
const MOST_LANES = 8;

function Timeline({ points }: { points: Point[] }) {
  const [first, last] = [points[0]?.time ?? 0, points.at(-1)?.time ?? 0];
  const ends: number[] = [];
  const placed = points.map((point) => {
    const x = last > first ? (100 * (point.time - first)) / (last - first) : 50;
    const free = ends.findIndex((end) => x - end >= NEAREST);
    const lane = free >= 0 ? free : Math.min(ends.length, MOST_LANES - 1);
    ends[lane] = x;
    return { ...point, x, lane };
  });
  const spell = time(first).slice(0, 10) === time(last).slice(0, 10) ? timeOfDay : time;
  return (
    <div class="timeline" role="img" aria-label={`A timeline from ${time(first)} to ${time(last)}`}>
      <div class="track" style={{ "--lanes": ends.length }}>
        {placed.map(({ label, kind, time: when, x, lane }, nth) => (
          <span
            key={nth}
            class="pin"
            style={{ left: `${x}%`, "--lane": lane, zIndex: MOST_LANES - lane }}
            title={`${kind} at ${time(when)}`}
          >
            <span class={`dot ${kind}`}>{kind === "fired" ? <Bell /> : label}</span>
          </span>
        ))}
      </div>
      <div class="ends muted">
        <span>{spell(first)}</span>
        <span>{last > first && duration((last - first) / 1000)}</span>
        <span>{spell(last)}</span>
      </div>
    </div>
  );
}

/** With a link for the id of each alert that it names. */
const Line = ({ text }: { text: string }) => (
  <>
    {text.split(/\b([0-9a-f]{32})\b/).map((part, nth) =>
      nth % 2 && /^(fired|suppressed)/.test(text) ? (
        <a key={nth} href={alertLink({ id: part })}>
          {part}
        </a>
      ) : (
        part
      ),
    )}
  </>
);

function EventCard({ label, moment, text }: { label: string; moment: Moment; text: string }) {
  return (
    <>
      <span class={`dot ${moment.stream ? "event" : "deadline"}`}>{label}</span>
      {moment.record ? (
        <div>
          <div class="row tight">
            <Time of={moment.time} /> <strong>{moment.stream}</strong>{" "}
            {moment.role !== "event" && moment.role !== "row" && <Badge>{moment.role}</Badge>}
            {/* Other lines call it so. */}
            <span class="muted">{/([^\s:]*:\d+) {2}\{/.exec(text)?.[1]}</span>
          </div>
          <Values
            of={Object.fromEntries(Object.entries(moment.record).filter(([, it]) => !it || it !== moment.time))}
            isWhole
          />
        </div>
      ) : (
        <div>{text}</div>
      )}
    </>
  );
}

/** It leaves out the first paragraph, which sums up. `firedAt` is the alert's time, if it is about one. */
export function Explanation({ answer: { lines, moments }, firedAt }: { answer: Answer; firedAt?: string | null }) {
  const timeOf = (moment: Moment) => Date.parse(moment.time ?? "");
  const inOrder = moments.toSorted((a, b) => timeOf(a) - timeOf(b) || a.line - b.line);
  const events = inOrder.filter((it) => it.stream);
  const labelOf = (moment: Moment) => (moment.stream ? String(events.indexOf(moment) + 1) : "×");
  const points = inOrder.map((it): Point => ({
    label: labelOf(it),
    kind: it.stream ? "event" : "deadline",
    time: timeOf(it),
  }));
  points.push({ label: "", kind: "fired", time: Date.parse(firedAt ?? "") });
  const timed = points.filter((it) => !Number.isNaN(it.time)).sort((a, b) => a.time - b.time);
  const [byLine, body] = [new Map(moments.map((it) => [it.line, it])), lines.indexOf("")];
  if (body < 0) return null;
  return (
    <>
      {timed.length > 0 && <Timeline points={timed} />}
      <ol class="story">
        {lines.map((line, nth) => {
          const [moment, text] = [byLine.get(nth), line.trimStart()];
          return (
            nth > body &&
            text && (
              <li
                key={nth}
                class={moment ? "moment" : text.startsWith("note: ") ? "muted" : ""}
                style={{ "--depth": (line.length - text.length) / 2 }}
              >
                {moment ? (
                  <EventCard label={labelOf(moment)} moment={moment} text={text} />
                ) : (
                  <Line text={text.replace(/^(note: .*); `tail.*/, "$1")} />
                )}
              </li>
            )
          );
        })}
      </ol>
    </>
  );
}
