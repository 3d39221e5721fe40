import useSWR, { mutate, type SWRConfiguration } from "swr";

type Params = Record<string, string | number | boolean | null | undefined>;

/** `status` is 0 where the server did not answer. `detail` is the answer's own, which need not be a sentence. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly detail?: unknown,
  ) {
    super(message);
  }
}

/** Paths have no leading slash, so that they resolve under the prefix of `[api] base_url`. */
export function address(path: string, params: Params = {}): string {
  const url = new URL(path, document.baseURI);
  for (const [name, value] of Object.entries(params)) {
    if (value !== undefined && value !== null && value !== "") url.searchParams.set(name, String(value));
  }
  return url.href;
}

export const get = <T>(path: string, params?: Params) => send<T>(address(path, params));

export const post = <T = void>(path: string, body: unknown) =>
  send<T>(address(path), {
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", "X-Weave-Page": "1" },
    method: "POST",
  });

/** Keeps an answer fresh, and asks nothing while the tab is hidden. A null path asks nothing at all. */
export const useGet = <T>(path: string | null, params?: Params, options?: SWRConfiguration<T, ApiError>) =>
  useSWR<T, ApiError>(path === null ? null : address(path, params), (url: string) => send<T>(url), {
    errorRetryInterval: 10_000,
    ...options,
  });

/** Asks again for everything on show. */
export const refresh = () => mutate(() => true);

async function send<T>(url: string, init?: RequestInit): Promise<T> {
  const response = await fetch(url, { signal: AbortSignal.timeout(180_000), ...init }).catch(() => {
    throw new ApiError("Airflow's server did not answer.", 0);
  });
  if (response.status === 204) return undefined as T;
  const body = await response.json().catch(() => undefined);
  if (response.ok && body !== undefined) return body;
  throw new ApiError(explain(response.status, body?.detail), response.status, body?.detail);
}

function explain(status: number, detail: unknown): string {
  if (status === 401) return "You are no longer signed in. Reload the page.";
  if (typeof detail === "string") return detail;
  if (Array.isArray(detail)) {
    return detail.map((fault) => `${fault.loc?.at(-1)}: ${String(fault.msg).replace("Value error, ", "")}.`).join(" ");
  }
  return `Airflow's server gave an answer that Weave cannot read (status ${status}).`;
}
