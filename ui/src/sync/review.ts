/** What the routes of sync_routes.py answer with, and the state of one open window. */

import { useEffect, useRef, useState } from "react";
import { type ApiError, get, post, refresh } from "../api";

type Pair = { writer: string; reader: string };
export type Suggestion = Pair & { id: string; table: string; ticked: boolean; unticked: string | null; line: string };

export type Review = {
  token: string;
  scanned_at: string | null;
  suggestions: Suggestion[];
  wrong_order: (Pair & { table: string })[];
  unchecked: string[];
  overtaken: number;
  lock: string | null;
  no_patch: string | null;
  no_edit: string | null;
  undo: Pair[];
  redo: Pair[];
};

export type Preview = {
  gone: string[];
  lock: string | null;
  no_patch: string | null;
  patch: { file: string; text: string; base64: string } | null;
};

export type Action = "apply" | "undo" | "redo";
const ROUTE = "weave/page/sync";
export const CHANGED = 409;

/** It never polls: what is applied must be what was reviewed. */
export function useReview(dagId: string) {
  const [review, setReview] = useState<Review>();
  const [ticked, setTicked] = useState<string[]>([]);
  const [busy, setBusy] = useState<Action>();
  const [done, setDone] = useState<{ action: Action; dependencies: number }>();
  const [fault, setFault] = useState<ApiError>();

  function show(next: Review) {
    setReview(next);
    setTicked(next.suggestions.filter((each) => each.ticked).map(({ id }) => id));
  }
  const load = () => get<Review>(ROUTE, { dag_id: dagId }).then(show, setFault);
  // biome-ignore lint/correctness/useExhaustiveDependencies: once for each opening
  useEffect(() => void load(), []);

  async function act(action: Action) {
    if (!review || busy) return;
    setBusy(action);
    setDone(undefined);
    setFault(undefined);
    try {
      show(await post<Review>(`${ROUTE}/${action}`, { dag_id: dagId, token: review.token, ids: ticked }));
      setDone({ action, dependencies: action === "apply" ? ticked.length : review[action].length });
    } catch (error) {
      setFault(error as ApiError);
      if ((error as ApiError).status === CHANGED) await load();
    }
    setBusy(undefined);
    refresh();
  }
  return { review, ticked, setTicked, busy, done, fault, act };
}

/** Asks one question at a time, since the first has the server load the DAG's file. */
export function usePreview(dagId: string, review: Review | undefined, ids: string[]) {
  const wanted = review?.suggestions.length ? JSON.stringify({ dag_id: dagId, token: review.token, ids }) : undefined;
  const [answer, setAnswer] = useState<{ to: string; preview?: Preview; fault?: ApiError }>();
  const turn = useRef<Promise<unknown>>(Promise.resolve());
  useEffect(() => {
    let current = wanted;
    turn.current = turn.current.then(async () => {
      const to = current;
      if (!to) return;
      await post<Preview>(`${ROUTE}/patch`, JSON.parse(to)).then(
        (preview) => setAnswer({ to, preview }),
        (fault) => setAnswer({ to, fault }),
      );
    });
    return () => {
      current = undefined;
    };
  }, [wanted]);
  return answer?.to === wanted ? answer : undefined;
}
