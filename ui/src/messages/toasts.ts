/** The toasts on show. They are kept outside React, since Airflow mounts the component more than once. */

import type { Message } from "../documents";
import { changed, pagePath, tabPath } from "../places";
import { count } from "../wording";

const SHOWN_MS = 30_000;
const MOST_AT_ONCE = 3;
const MOST_LINES = 2;

export type Toast = { id: number; title: string; lines: string[]; more?: string; to: string };

let toasts: Toast[] = [];
const seen = new Set<number>();
const listeners = new Set<() => void>();

export const onShow = () => toasts;

export function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

function set(next: Toast[]) {
  toasts = next;
  for (const listener of listeners) listener();
}

export const close = (id: number) => set(toasts.filter((toast) => toast.id !== id));

export function show(messages: Message[]) {
  const fresh = messages.filter(({ id }) => !seen.has(id));
  for (const { id } of fresh) seen.add(id);
  const added = folded(bySubject(fresh).map(toastOf));
  for (const { id } of added) setTimeout(() => close(id), SHOWN_MS);
  if (added.length > 0) set([...toasts, ...added]);
}

/** Several runs of a DAG may have ended since the user last looked. The digest, then the newest, come first. */
function bySubject(messages: Message[]): Message[] {
  const merged = new Map<string | null, Message>();
  for (const message of messages.toSorted((a, b) => Number(!b.dag_id) - Number(!a.dag_id) || b.id - a.id)) {
    const newer = merged.get(message.dag_id) ?? message;
    const unsaid = message.findings.filter(
      (old) => !newer.findings.some(({ rule, task_id }) => rule === old.rule && task_id === old.task_id),
    );
    merged.set(message.dag_id, { ...newer, findings: [...newer.findings, ...unsaid] });
  }
  return [...merged.values()];
}

function toastOf({ id, dag_id, text, findings }: Message): Toast {
  if (dag_id === null) {
    const [opening = ""] = text.split("\n\n");
    return { id, title: "Your Weave digest", lines: opening.split("\n"), to: pagePath({ view: "digest" }) };
  }
  const causes = findings.filter(({ caused_by }) => !caused_by);
  const lines = [...new Set(causes.map(({ message }) => message))].slice(0, MOST_LINES);
  const rest = new Set(findings.map(({ message }) => message)).size - lines.length;
  const more = rest > 0 ? `And ${count(rest, "more problem")}.` : undefined;
  // It leads to the finding itself, which may have left the list by then.
  const to = tabPath(dag_id) + changed("", { finding: causes[0]?.id });
  return { id, title: `A run of "${dag_id}" ended`, lines, more, to };
}

function folded(all: Toast[]): Toast[] {
  const [first, ...others] = all.slice(MOST_AT_ONCE - 1);
  if (!first || others.length === 0) return all;
  const rest = {
    id: first.id,
    title: `Runs of ${others.length + 1} more DAGs ended`,
    lines: ["Each has problems that you have not read."],
    to: pagePath({ answer: "problem", unread: "1" }),
  };
  return [...all.slice(0, MOST_AT_ONCE - 1), rest];
}
