import { Badge, Flex, Stack, Table, Text } from "@chakra-ui/react";
import { useGet } from "../api";
import type { DagPage, DagRow, Summary } from "../documents";
import { StateBadge } from "../parts/badges";
import { CoverageBar, inWords } from "../parts/Coverage";
import { Go } from "../parts/Go";
import { Loaded } from "../parts/Loaded";
import { WRAPPING_ROWS } from "../parts/narrow";
import { pagePath, tabPath, usePlace } from "../places";
import { Choice, ClearFilters, Search } from "./filters";
import { Paging, usePage } from "./Paging";
import { CALM } from "./useSummary";

export function Dags({ summary }: { summary: Summary }) {
  const [{ search, tag }] = usePlace();
  const filters = { search, tag, ...usePage().slice };
  const listed = useGet<DagPage>("weave/page/dags", filters, { ...CALM, keepPreviousData: true });
  return (
    <Stack gap={2}>
      <Flex align="center" gap={2} role="search" wrap="wrap">
        <Search label="Search DAGs" />
        <Choice all="All tags" label="Tag" name="tag" options={summary.tags} />
        <ClearFilters />
      </Flex>
      <Loaded answer={listed} what="the DAGs">
        {({ total, dags }) => (
          <>
            <Paging stale={listed.isLoading} total={total} />
            {total > 0 ? (
              <DagTable dags={dags} />
            ) : (
              <Text color="fg.muted" py={8} textAlign="center">
                {search || tag ? "No DAG matches these filters." : "There is no DAG that you may read."}
              </Text>
            )}
          </>
        )}
      </Loaded>
    </Stack>
  );
}

/** A file that has never imported has no page of its own in Airflow. */
function DagLink({ dag }: { dag: DagRow }) {
  return (
    <Go fontWeight="bold" to={dag.file ? pagePath({ dag: dag.dag_id }) : tabPath(dag.dag_id)}>
      {dag.file ?? dag.dag_id}
    </Go>
  );
}

function DagTable({ dags }: { dags: DagRow[] }) {
  return (
    <Table.ScrollArea>
      <Table.Root aria-label="DAGs" css={WRAPPING_ROWS} interactive minWidth="48rem" tableLayout="fixed">
        <Table.Header>
          <Table.Row>
            <Table.ColumnHeader width={52}>Weave</Table.ColumnHeader>
            <Table.ColumnHeader>DAG</Table.ColumnHeader>
            <Table.ColumnHeader width="18%">Tags</Table.ColumnHeader>
            <Table.ColumnHeader width="24%">Coverage</Table.ColumnHeader>
          </Table.Row>
        </Table.Header>
        <Table.Body>
          {dags.map((dag) => (
            <Table.Row key={dag.dag_id}>
              <Table.Cell>
                <StateBadge dag={dag} />
              </Table.Cell>
              <Table.Cell data-wide>
                <DagLink dag={dag} />
                <Text color="fg.muted" title={dag.description ?? undefined} truncate>
                  {dag.description}
                </Text>
              </Table.Cell>
              <Table.Cell>
                <Flex gap={1} overflow="hidden" wrap="wrap">
                  {dag.tags.map((tag) => (
                    <Badge key={tag} variant="outline">
                      {tag}
                    </Badge>
                  ))}
                </Flex>
              </Table.Cell>
              <Table.Cell data-wide>
                <CoverageBar tally={dag.summary} />
                <Text aria-hidden color="fg.muted" fontSize="xs" mt={1}>
                  {inWords(dag.summary)}
                </Text>
              </Table.Cell>
            </Table.Row>
          ))}
        </Table.Body>
      </Table.Root>
    </Table.ScrollArea>
  );
}
