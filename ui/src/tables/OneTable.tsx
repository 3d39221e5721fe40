import { Box, Flex, Grid, Heading, HStack, Span, Stack, Text } from "@chakra-ui/react";
import type { ReactNode } from "react";
import { useLocation } from "react-router-dom";
import { useGet } from "../api";
import { Rows } from "../finding/charts";
import { CALM } from "../page/useSummary";
import { Age } from "../parts/Age";
import { AnswerBadge, TableBadge } from "../parts/badges";
import { Go } from "../parts/Go";
import { Loaded } from "../parts/Loaded";
import { changed, type Place, taskPath } from "../places";
import { count, figure } from "../wording";
import { KNOWN_BY, type Tasks, type WholeTable } from "./documents";
import { Graph } from "./Graph";

export function OneTable({ id }: { id: string }) {
  const { pathname, search } = useLocation();
  const to = (change: Place) => pathname + changed(search, change);
  return (
    <Stack gap={3}>
      <Go to={to({ table: "", column: "" })}>All tables</Go>
      <Loaded answer={useGet<WholeTable>(`weave/page/tables/${encodeURIComponent(id)}`, {}, CALM)} what="the table">
        {(table) => (
          <>
            <Flex align="center" gap={3} wrap="wrap">
              <Heading as="h3" overflowWrap="anywhere" size="lg">
                {table.name}
              </Heading>
              <TableBadge table={table} />
              <Text color="fg.muted">
                {table.is_view ? "View" : "Table"} in {table.database}.{" "}
                {table.last_write && (
                  <>
                    Last written <Age time={table.last_write} />.
                  </>
                )}
              </Text>
            </Flex>
            {table.findings.map((finding) => (
              <HStack align="start" data-finding={finding.id} key={finding.id}>
                <AnswerBadge finding={finding} />
                <Text flex={1} overflowWrap="anywhere">
                  <Go fontWeight="bold" me={2} to={to({ finding: finding.id })}>
                    {finding.title}
                  </Go>
                  <Span color="fg.muted">{[finding.dag_id, finding.task_id].filter(Boolean).join(" / ")}: </Span>
                  {finding.text}
                </Text>
              </HStack>
            ))}
            <Graph table={table} />
            <Grid gap={6} templateColumns={{ base: "minmax(0, 1fr)", lg: "minmax(0, 3fr) repeat(2, minmax(0, 2fr))" }}>
              <Part title="Rows after each write">
                {table.history.length > 0 ? <Rows points={table.history} /> : <None>It has not been counted.</None>}
              </Part>
              <Part title="Written by">
                <TaskList tasks={table.writers} />
              </Part>
              <Part title="Read by">
                <TaskList tasks={table.readers} />
              </Part>
            </Grid>
            {table.hidden_dags > 0 && (
              <None>It is also used by {count(table.hidden_dags, "DAG")} that you may not read.</None>
            )}
          </>
        )}
      </Loaded>
    </Stack>
  );
}

function Part({ title, children }: { title: string; children: ReactNode }) {
  return (
    <Stack aria-label={title} as="section" gap={1}>
      <Heading as="h4" size="sm">
        {title}
      </Heading>
      {children}
    </Stack>
  );
}

const None = ({ children }: { children: ReactNode }) => <Text color="fg.muted">{children}</Text>;

function TaskList({ tasks: { total, first } }: { tasks: Tasks }) {
  if (total === 0) return <None>No task that you may see.</None>;
  return (
    <>
      {first.map(({ dag_id, task_id, how, columns }) => (
        <Box key={`${dag_id}/${task_id}`}>
          <Go to={taskPath(dag_id, task_id)}>
            {dag_id} / {task_id}
          </Go>
          <Text color="fg.muted" fontSize="xs" lineClamp={2}>
            Known from {KNOWN_BY[how]}.{Boolean(columns?.length) && ` Reads ${columns?.join(", ")}.`}
          </Text>
        </Box>
      ))}
      {total > first.length && <None>And {figure(total - first.length)} more, which weave impact lists.</None>}
    </>
  );
}
