/** What the routes of findings/ and triage/ answer with. */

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
  may_accept: boolean;
  caused_by: string | null;
};

export type FindingPage = { total: number; findings: Finding[] };

export type Explained = Finding & {
  open: boolean;
  about: { checks: string; leaves_out: string; advice: string } | null;
};

export type Cause = Finding & { owners: string[]; symptom_count: number; follows: string | null };

export type CausePage = { total: number; problems: number; causes: Cause[] };

export type Gap = {
  kind: string;
  reason: string;
  step: string;
  count: number;
  subjects: { dag_id: string; task_id: string | null; file: string | null; reason: string }[];
};

export type Readiness = {
  state: "ready" | "not_ready" | "not_known";
  headline: string;
  summary: string;
  dag_ids: string[];
  reasons: { state: Readiness["state"]; text: string; finding_id: string | null }[];
};

export type Named = Pick<Finding, "id" | "title" | "dag_id" | "task_id" | "message">;

export type Story = {
  owners: string[];
  cause: Named | null;
  symptom_count: number;
  symptoms: Named[];
  last_good_run: { run_id: string; ended_at: string } | null;
  changes: { text: string; diff: string | null }[];
  failures: { task_id: string; exception: string | null; lines: string[]; no_log: string | null }[];
  advice: string | null;
  rerun: { dag_id: string; task_id: string }[];
  rerun_is_cut: boolean;
  accepted: { by: string; reason: string; at: string } | null;
  history: { what: string; at: string; by: string | null; reason: string | null }[];
};

export type Message = {
  id: number;
  kind: string;
  dag_id: string | null;
  text: string;
  findings: Pick<Finding, "id" | "message" | "rule" | "task_id" | "caused_by">[];
};
