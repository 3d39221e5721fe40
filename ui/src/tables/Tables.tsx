import { Flex, Span, Stack, Table, Text } from "@chakra-ui/react";
import { useGet } from "../api";
import { Search } from "../page/filters";
import { Paging, usePage } from "../page/Paging";
import { CALM } from "../page/useSummary";
import { Age } from "../parts/Age";
import { TableBadge } from "../parts/badges";
import { Go } from "../parts/Go";
import { Loaded } from "../parts/Loaded";
import { Notice } from "../parts/Notice";
import { WRAPPING_ROWS } from "../parts/narrow";
import { pagePath, usePlace } from "../places";
import { count, figure } from "../wording";
import type { TablePage, TableRow } from "./documents";
import { OneTable } from "./OneTable";

export function Tables() {
  const [{ table }] = usePlace();
  return table ? <OneTable id={table} /> : <AllTables />;
}

function AllTables() {
  const [{ search }] = usePlace();
  const listed = useGet<TablePage>(
    "weave/page/tables",
    { search, ...usePage().slice },
    { ...CALM, keepPreviousData: true },
  );
  return (
    <Stack gap={2}>
      <Flex align="center" gap={2} role="search">
        <Search label="Search tables" />
      </Flex>
      <Loaded answer={listed} what="the tables">
        {({ total, tables, outdated_dags }) => (
          <>
            {outdated_dags > 0 && (
              <Notice status="warning">
                The tables of {count(outdated_dags, "new or changed DAG")} are missing or out of date until the next
                scan.
              </Notice>
            )}
            <Paging stale={listed.isLoading} total={total} />
            {total > 0 ? (
              <Listing search={search} tables={tables} />
            ) : (
              <Text color="fg.muted" py={8} textAlign="center">
                {search ? "No table matches this search." : "No task that you may see is known to use a table."}
              </Text>
            )}
          </>
        )}
      </Loaded>
    </Stack>
  );
}

function Listing({ tables, search }: { tables: TableRow[]; search?: string }) {
  return (
    <Table.ScrollArea>
      <Table.Root aria-label="Tables" css={WRAPPING_ROWS} interactive minWidth="52rem" tableLayout="fixed">
        <Table.Header>
          <Table.Row>
            <Table.ColumnHeader width={52}>Weave</Table.ColumnHeader>
            <Table.ColumnHeader>Table</Table.ColumnHeader>
            <Table.ColumnHeader width={36}>Last write</Table.ColumnHeader>
            <Table.ColumnHeader textAlign="end" width={32}>
              Rows
            </Table.ColumnHeader>
            <Table.ColumnHeader textAlign="end" width={24}>
              Writers
            </Table.ColumnHeader>
            <Table.ColumnHeader textAlign="end" width={24}>
              Readers
            </Table.ColumnHeader>
          </Table.Row>
        </Table.Header>
        <Table.Body>
          {tables.map((table) => (
            <Table.Row key={table.id}>
              <Table.Cell>
                <TableBadge table={table} />
              </Table.Cell>
              <Table.Cell>
                <Go fontWeight="bold" to={pagePath({ view: "tables", search, table: table.id })}>
                  {table.name}
                </Go>
                <Span color="fg.muted" fontSize="xs" ms={2}>
                  {table.is_view && "view in "}
                  {table.database}
                </Span>
              </Table.Cell>
              <Table.Cell color="fg.muted">{table.last_write && <Age time={table.last_write} />}</Table.Cell>
              <Table.Cell textAlign="end">{table.history.map(({ value }) => figure(value)).at(-1)}</Table.Cell>
              <Table.Cell textAlign="end">{figure(table.writers.total)}</Table.Cell>
              <Table.Cell textAlign="end">{figure(table.readers.total)}</Table.Cell>
            </Table.Row>
          ))}
        </Table.Body>
      </Table.Root>
    </Table.ScrollArea>
  );
}
