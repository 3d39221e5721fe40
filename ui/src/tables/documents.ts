/** What the routes of graph/routes.py answer with. */

import type { Finding } from "../documents";

export type How = "sql" | "declared" | "run" | "dbt" | "catalogue";

export const KNOWN_BY: Record<How, string> = {
  sql: "its SQL",
  declared: "what it declares",
  run: "a run",
  dbt: "dbt",
  catalogue: "the warehouse's catalogue",
};

export type Tasks = { total: number; first: { dag_id: string; task_id: string; how: How; columns: string[] | null }[] };

export type TableRow = {
  id: string;
  name: string;
  database: string;
  is_view: boolean;
  state: "problem" | "doubtful" | "unchecked" | "no_rule" | "checked";
  problems: number;
  last_write: string | null;
  history: { at: string; value: number }[];
  writers: Tasks;
  readers: Tasks;
};

export type TablePage = { total: number; tables: TableRow[]; outdated_dags: number };

export type WholeTable = TableRow & {
  columns: { name: string; type: string | null }[];
  hidden_dags: number;
  findings: Finding[];
};

export type GraphNode = {
  key: string;
  id: string;
  column: string | null;
  name: string;
  state: "problem" | "doubtful" | null;
  is_view: boolean;
  /** How many of its neighbours are not drawn. */
  more: number;
};

export type Neighbourhood = {
  nodes: GraphNode[];
  edges: { source: string; target: string; how: How; task: string }[];
};

export type FlowProps = { graph: Neighbourhood; chosen: string; onChoose: (node: GraphNode) => void };
