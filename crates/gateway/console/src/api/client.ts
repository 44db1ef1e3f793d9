// Calls the HTTP API with this tab's token.

import { type Parameters, queryString } from "../lib/address";
import { Store } from "../lib/store";

declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

/** `status` is 0 if no answer came, so the request may have taken effect. */
export class Failure extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export const token = new Store(sessionStorage.getItem("token"));
token.subscribe(() => {
  if (token.value) sessionStorage.setItem("token", token.value);
  else sessionStorage.removeItem("token");
});

export interface Call {
  method?: "POST" | "DELETE";
  parameters?: Parameters;
  body?: string | Blob;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** How long the answer may take. */
  seconds?: number;
}

/** A number whose digits JavaScript would change, such as a large BIGINT or a DECIMAL, stays as it was written. */
function keepDigits(_key: string, value: unknown, context?: { source?: string }): unknown {
  return typeof value === "number" && context?.source && context.source !== String(value)
    ? JSON.rawJSON(context.source)
    : value;
}

/** The answers that hold users' values. Their own numbers are all small and whole. */
const HAS_VALUES = /^v1\/(alerts|query|triggers|sinks|streams)\b/;

export const route = (...parts: string[]): string => `v1/${parts.map(encodeURIComponent).join("/")}`;

export async function call<T>(path: string, options: Call = {}): Promise<T> {
  const { method, parameters = {}, body, headers, signal, seconds = 15 } = options;
  const timeout = AbortSignal.timeout(1000 * seconds);
  let response: Response, text: string;
  try {
    response = await fetch(path + queryString(parameters), {
      method,
      body,
      headers: { ...headers, ...(token.value && { authorization: `Bearer ${token.value}` }) },
      signal: AbortSignal.any(signal ? [signal, timeout] : [timeout]),
    });
    text = await response.text();
  } catch {
    throw new Failure(
      `this dispatcher ${timeout.aborted ? `has not answered in ${seconds} s` : "cannot be reached"}`,
      0,
    );
  }
  if (response.ok) return JSON.parse(text, HAS_VALUES.test(path) ? keepDigits : undefined) as T;
  const isOurs = response.headers.get("content-type") === "application/json";
  const cause = isOurs ? (JSON.parse(text) as { error: string }).error : `a proxy has answered ${response.status}`;
  throw new Failure(cause, isOurs ? response.status : 0);
}

/** A text without quotes, and anything else as JSON with its exact digits. */
export const valueText = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));
