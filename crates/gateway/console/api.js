// Calls the HTTP API, with the token of this tab.

export class Refusal extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @type {(token: string) => void} */
export const signIn = (token) => sessionStorage.setItem("token", token.trim());

/** @type {(path: string, options?: RequestInit) => Promise<Response>} */
async function call(path, options) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, { ...options, headers: token ? { authorization: `Bearer ${token}` } : {} });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({ error: response.statusText }));
    throw new Refusal(problem.error, response.status);
  }
  return response;
}

/** @type {() => Promise<Status>} */
export const status = async () => (await call("v1/status")).json();

/** @type {() => Promise<Definition[]>} */
export const definitions = async () => (await (await call("v1/definitions")).json()).definitions;

/** @type {(sql: string, parameters: Record<string, string>) => Promise<Applied>} */
export const apply = async (sql, parameters) =>
  (await call(`v1/definitions?${new URLSearchParams(parameters)}`, { method: "POST", body: sql })).json();

/**
 * The lines of server-sent events, in the portions in which they arrive. `EventSource` cannot send a token.
 * @type {(parameters: Record<string, string>, signal: AbortSignal) => AsyncGenerator<string[]>}
 */
export async function* follow(parameters, signal) {
  const { body } = await call(`v1/alerts?${new URLSearchParams({ ...parameters, follow: "true" })}`, { signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
    const events = (rest + chunk.value).split("\n\n");
    rest = events.pop() ?? "";
    yield events.flatMap((event) => event.split("\n"));
  }
}

/** @type {(milliseconds: number) => Promise<void>} */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
