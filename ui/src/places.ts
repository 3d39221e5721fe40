/** Addresses within Airflow's router, and the part of the page's state that a shared link carries. */

import { useCallback } from "react";
import { useLocation, useSearchParams } from "react-router-dom";

export const FILTERS = ["search", "answer", "family", "dag", "tag", "unread", "mine"] as const;
type Key = (typeof FILTERS)[number] | "view" | "page" | "finding" | "table" | "column";
export type Place = Partial<Record<Key, string>>;

export const dagPath = (dagId: string) => `/dags/${encodeURIComponent(dagId)}`;
export const taskPath = (dagId: string, taskId: string) => `${dagPath(dagId)}/tasks/${encodeURIComponent(taskId)}`;
export const runPath = (dagId: string, runId: string) => `${dagPath(dagId)}/runs/${encodeURIComponent(runId)}`;
export const tabPath = (dagId: string) => `${dagPath(dagId)}/plugin/weave-dag`;
export const pagePath = (place: Place = {}) => `/plugin/weave${changed("", place)}`;

/** An empty value removes its key. */
export function changed(search: string, change: Place): string {
  const params = new URLSearchParams(search);
  for (const [key, value] of Object.entries(change)) {
    if (value) params.set(key, value);
    else params.delete(key);
  }
  return params.size ? `?${params}` : "";
}

/** Only the list of all findings has these filters, so an address with one of them means that view. */
function withView(search: string): string {
  const params = new URLSearchParams(search);
  const isImplied = !params.has("view") && ["answer", "family", "unread"].some((key) => params.has(key));
  return isImplied ? changed(search, { view: "findings" }) : search;
}

/** Gives the address that opens a finding over what is on show. */
export function useFindingPath(): (id: string) => string {
  const { pathname, search } = useLocation();
  return (id) => pathname + changed(search, { finding: id });
}

export function usePlace(): [Place, (change: Place, options?: { replace: boolean }) => void] {
  const [params, setParams] = useSearchParams();
  const go = useCallback(
    // The router's copy of the address lags behind a change made a moment ago.
    (change: Place, options?: { replace: boolean }) => setParams(changed(withView(location.search), change), options),
    [setParams],
  );
  return [Object.fromEntries(new URLSearchParams(withView(`?${params}`))), go];
}
