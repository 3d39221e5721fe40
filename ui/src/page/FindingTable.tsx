import { Box, Button, HStack, Span, Table, Text } from "@chakra-ui/react";
import { FiBellOff, FiLink2 } from "react-icons/fi";
import type { Finding } from "../documents";
import { Age } from "../parts/Age";
import { AnswerBadge } from "../parts/badges";
import { Go } from "../parts/Go";
import { WRAPPING_ROWS } from "../parts/narrow";
import { Tick } from "../parts/Tick";
import { tabPath, useFindingPath } from "../places";
import { dagToFix, type Fix } from "../sync/fix";
import { capitalised, heading, moment } from "../wording";

type Props = {
  findings: Finding[];
  selected: string[];
  onSelect: (ids: string[]) => void;
  inDag: boolean;
  onFix: Fix;
};

export function FindingTable({ findings, ...row }: Props) {
  const { selected, onSelect, inDag } = row;
  const all = selected.length > 0 && (selected.length === findings.length || "indeterminate");
  return (
    <Table.ScrollArea>
      <Table.Root aria-label="Findings" css={WRAPPING_ROWS} interactive minWidth="40rem" tableLayout="fixed">
        <Table.Header>
          <Table.Row>
            <Table.ColumnHeader width={8}>
              <Tick
                checked={all}
                label="Select all"
                onChange={(on) => onSelect(on ? findings.map(({ id }) => id) : [])}
              />
            </Table.ColumnHeader>
            <Table.ColumnHeader width={32}>Answer</Table.ColumnHeader>
            <Table.ColumnHeader>Finding</Table.ColumnHeader>
            <Table.ColumnHeader width="17%">{inDag ? "Task" : "DAG and task"}</Table.ColumnHeader>
            <Table.ColumnHeader width={32}>First seen</Table.ColumnHeader>
          </Table.Row>
        </Table.Header>
        {byCause(findings).map(([cause, group]) => (
          <Table.Body key={cause}>
            {group.length > 1 && (
              <Table.Row bg="bg.muted">
                <Table.Cell />
                <Table.Cell colSpan={4} py={1}>
                  <HStack color="fg.muted" fontSize="xs" fontWeight="medium" overflowWrap="anywhere">
                    <FiLink2 aria-hidden /> These {group.length} have one cause: {cause}.
                  </HStack>
                </Table.Cell>
              </Table.Row>
            )}
            {group.map((finding) => (
              <Row finding={finding} key={finding.id} {...row} />
            ))}
          </Table.Body>
        ))}
      </Table.Root>
    </Table.ScrollArea>
  );
}

function byCause(findings: Finding[]): [string, Finding[]][] {
  const groups = new Map<string, Finding[]>();
  for (const finding of findings) {
    const key = String((finding.answer === "problem" && finding.evidence.cause) || finding.id);
    groups.set(key, [...(groups.get(key) ?? []), finding]);
  }
  return [...groups];
}

function Row({ finding, selected, onSelect, inDag, onFix }: Omit<Props, "findings"> & { finding: Finding }) {
  const { id, read, snooze, dag_id, task_id } = finding;
  const pathOf = useFindingPath();
  const toFix = dagToFix(finding);
  return (
    <Table.Row data-finding={id} verticalAlign="top">
      <Table.Cell>
        <Tick
          checked={selected.includes(id)}
          label={`Select ${heading(finding)}, ${task_id ?? dag_id ?? finding.file}`}
          onChange={(on) => onSelect(on ? [...selected, id] : selected.filter((other) => other !== id))}
        />
      </Table.Cell>
      <Table.Cell>
        <AnswerBadge finding={finding} />
      </Table.Cell>
      <Table.Cell data-wide>
        <HStack align="start">
          <Box flex={1} minWidth={0}>
            <Go fontWeight={read || finding.answer !== "problem" ? "normal" : "bold"} to={pathOf(id)}>
              {heading(finding)}
            </Go>
            {read && (
              <Span color="fg.muted" fontSize="xs" ms={2}>
                Read
              </Span>
            )}
            <Text color={read ? "fg.muted" : "fg"} lineClamp={{ base: 6, md: 2 }} overflowWrap="anywhere">
              {finding.answer === "problem" ? finding.text : `${capitalised(finding.text)}.`}
            </Text>
            {snooze && (
              <HStack color="fg.muted" fontSize="xs" gap={1} mt={0.5}>
                <FiBellOff aria-hidden />
                <Text flex={1} truncate>
                  Snoozed by {snooze.by} until {moment(snooze.until)}: {snooze.reason}
                </Text>
              </HStack>
            )}
          </Box>
          {toFix && (
            <Button onClick={() => onFix(toFix)} size="xs" variant="outline">
              Fix
            </Button>
          )}
        </HStack>
      </Table.Cell>
      <Table.Cell overflowWrap="anywhere">
        {!inDag && dag_id && <Go to={tabPath(dag_id)}>{dag_id}</Go>}
        <Text color={inDag && task_id ? "fg" : "fg.muted"}>{task_id ?? finding.file ?? (inDag && "Whole DAG")}</Text>
      </Table.Cell>
      <Table.Cell color="fg.muted">{finding.first_seen && <Age time={finding.first_seen} />}</Table.Cell>
    </Table.Row>
  );
}
