/** What the routes of page_routes.py and user_routes.py answer with. */

export type Tally = { total: number; checked: number; unchecked: number; no_rule: number };

export type Summary = {
  project: string;
  scanned_at: string | null;
  headline: string;
  no_rule_line: string | null;
  notices: string[];
  summary: Tally & { problems: number };
  folded: number;
  scan: { running: boolean; why_not: string | null };
  families: string[];
  dag_ids: string[];
  tags: string[];
};

export type DagRow = {
  dag_id: string;
  file: string | null;
  description: string | null;
  tags: string[];
  state: "problem" | "unchecked" | "no_rule" | "checked";
  problems: number;
  low_confidence: number;
  summary: Tally;
};

export type DagPage = { total: number; dags: DagRow[] };

export type Finding = {
  id: string;
  answer: "problem" | "unchecked";
  rule: string;
  title: string;
  dag_id: string | null;
  task_id: string | null;
  message: string;
  /** The message without its subject. */
  text: string;
  file: string | null;
  confidence: "high" | "low";
  evidence: Record<string, unknown>;
  first_seen: string | null;
  last_seen: string | null;
  snooze: { by: string; reason: string; until: string } | null;
  read: boolean;
  may_snooze: boolean;
};

export type FindingPage = { total: number; findings: Finding[] };

export type Explained = Finding & {
  open: boolean;
  about: { checks: string; leaves_out: string; advice: string } | null;
};

export type Message = {
  id: number;
  kind: string;
  dag_id: string | null;
  text: string;
  findings: Pick<Finding, "id" | "message" | "rule" | "task_id">[];
};
