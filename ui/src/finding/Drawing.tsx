import { Box, Flex, Mark, Stack, Text } from "@chakra-ui/react";
import type { ReactNode } from "react";
import { FiArrowRight } from "react-icons/fi";
import type { Finding } from "../documents";
import { Go } from "../parts/Go";
import { taskPath } from "../places";
import { History, Spread } from "./charts";

const isNumbers = (value: unknown) =>
  Array.isArray(value) && value.length > 1 && value.every((each) => typeof each === "number");

// Chosen by the shape of the evidence, so that a new rule with the same keys is drawn too.
const DRAWINGS: { keys: string[]; fits: (evidence: Finding["evidence"]) => boolean; Draw: typeof Sql }[] = [
  {
    keys: ["history", "usual"],
    fits: ({ history, usual }) => Array.isArray(history) && isNumbers(usual),
    Draw: History,
  },
  { keys: ["before", "after"], fits: ({ before, after }) => isNumbers(before) && isNumbers(after), Draw: Spread },
  { keys: ["marked", "sql", "error"], fits: ({ marked, sql }) => Boolean(marked ?? sql), Draw: Sql },
  {
    keys: ["writer", "reader", "table"],
    fits: ({ writer, reader, table }) => Boolean(writer && reader && table),
    Draw: Order,
  },
];

const drawingOf = (finding: Finding) => DRAWINGS.find(({ fits }) => fits(finding.evidence));

export const drawnKeys = (finding: Finding) => drawingOf(finding)?.keys ?? [];

export function Drawing({ finding }: { finding: Finding }) {
  const Draw = drawingOf(finding)?.Draw;
  return (
    Draw && (
      <Stack as="figure" borderRadius="md" borderWidth={1} gap={2} p={3}>
        <Draw finding={finding} />
      </Stack>
    )
  );
}

function Sql({ finding: { evidence } }: { finding: Finding }) {
  const [before, fault, after] = (evidence.marked ?? [evidence.sql]) as string[];
  return (
    <>
      <Box as="pre" fontFamily="mono" fontSize="xs" lineHeight="tall" whiteSpace="pre-wrap">
        {before}
        {fault && (
          <Mark
            bg="red.muted"
            color="fg"
            fontWeight="bold"
            textDecoration="underline wavy"
            textDecorationColor="fg.error"
            whiteSpace="pre-wrap"
          >
            {fault}
          </Mark>
        )}
        {after}
      </Box>
      {typeof evidence.error === "string" && (
        <Text as="figcaption" borderTopWidth={1} color="fg.error" pt={2} whiteSpace="pre-wrap">
          {evidence.error}
        </Text>
      )}
    </>
  );
}

const GAPS: Record<string, string> = {
  "order.missing": "No dependency makes the reader wait for the writer.",
  "order.reversed": "The DAG's dependencies run the reader first.",
};

function Order({ finding: { dag_id, rule, evidence } }: { finding: Finding }) {
  const task = (id: unknown) => <Go to={taskPath(dag_id ?? "", String(id))}>{String(id)}</Go>;
  return (
    <>
      <Flex align="center" gap={2}>
        <Step label="Writer">{task(evidence.writer)}</Step>
        <FiArrowRight aria-hidden />
        <Step label="Table">{String(evidence.table)}</Step>
        <FiArrowRight aria-hidden />
        <Step label="Reader">{task(evidence.reader)}</Step>
      </Flex>
      <Text as="figcaption" color="fg.error" textAlign="center">
        {GAPS[rule]}
      </Text>
    </>
  );
}

function Step({ label, children }: { label: string; children: ReactNode }) {
  return (
    <Box bg="bg.muted" borderRadius="md" flex={1} fontWeight="medium" p={2} textAlign="center">
      <Text color="fg.muted" fontSize="xs" fontWeight="normal">
        {label}
      </Text>
      {children}
    </Box>
  );
}
