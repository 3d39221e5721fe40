import { Box, Grid } from "@chakra-ui/react";
import { Fragment, type ReactNode } from "react";
import type { Finding } from "../documents";
import { Go } from "../parts/Go";
import { dagPath, runPath, taskPath } from "../places";
import { capitalised, figure, moment } from "../wording";
import { drawnKeys } from "./Drawing";

// Those that become links, and some that only Weave's own code needs.
const SHOWN_APART = ["run_id", "upstream", "downstream", "table_id", "input_id", "batch_at", "ticked", "unticked"];
const LABELS: Record<string, string> = {
  dag_ids: "DAGs",
  deviation: "Standard deviation",
  factor: "Times the usual",
  mean: "Average before",
  runs: "Earlier runs",
  score: "Shift score",
  sql: "SQL",
  streak: "Failures in a row",
  target_dag_id: "Target DAG",
};

/** Where the finding is, and all evidence that is not drawn, so that a rule this page has not met still shows. */
export function Facts({ finding }: { finding: Finding }) {
  const { dag_id, task_id, evidence, first_seen, last_seen } = finding;
  const hidden = [...SHOWN_APART, ...drawnKeys(finding)];
  const runId = typeof evidence.run_id === "string" && evidence.run_id;
  const tasks = (listed: unknown) =>
    Array.isArray(listed) &&
    listed.length > 0 &&
    listed.map((each) => (
      <Go display="block" key={`${each.dag_id}/${each.task_id}`} to={taskPath(each.dag_id, each.task_id)}>
        {each.dag_id} / {each.task_id}
      </Go>
    ));
  const facts: (readonly [string, ReactNode])[] = [
    [
      "DAG",
      dag_id && (
        <Go key="dag" to={dagPath(dag_id)}>
          {dag_id}
        </Go>
      ),
    ],
    [
      "Task",
      dag_id && task_id && (
        <Go key="task" to={taskPath(dag_id, task_id)}>
          {task_id}
        </Go>
      ),
    ],
    [
      "Run",
      dag_id && runId && (
        <Go key="run" to={runPath(dag_id, runId)}>
          {runId}
        </Go>
      ),
    ],
    ["Written by", tasks(evidence.upstream)],
    ["Downstream", tasks(evidence.downstream)],
    ...Object.entries(evidence)
      .filter(([key]) => !hidden.includes(key))
      .map(([key, value]) => [LABELS[key] ?? capitalised(key.replaceAll("_", " ")), written(value)] as const),
    ["Rule", finding.rule],
    ["First seen", first_seen && moment(first_seen)],
    ["Last seen", last_seen && moment(last_seen)],
  ];
  return (
    <Grid as="dl" columnGap={4} rowGap={1} templateColumns={{ base: "6rem 1fr", md: "8.5rem 1fr" }}>
      {facts
        .filter(([, value]) => value)
        .map(([label, value]) => (
          <Fragment key={label}>
            <Box as="dt" color="fg.muted">
              {label}
            </Box>
            <Box as="dd" whiteSpace="pre-wrap">
              {value}
            </Box>
          </Fragment>
        ))}
    </Grid>
  );
}

function written(value: unknown): string {
  if (value === null) return "";
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value === "number")
    return Number.isInteger(value) ? figure(value) : value.toLocaleString("en", { maximumFractionDigits: 6 });
  if (Array.isArray(value)) return value.map(written).join(typeof value[0] === "object" ? "\n" : ", ");
  if (typeof value === "object") {
    return Object.entries(value)
      .map(([key, inner]) => `${key.replaceAll("_", " ")}: ${written(inner)}`)
      .join(", ");
  }
  const text = String(value);
  return /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/.test(text) && Date.parse(text) ? moment(text) : text;
}
