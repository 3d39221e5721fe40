import { Box, Button, Flex, Heading, Stack, Text } from "@chakra-ui/react";
import type { ReactNode } from "react";
import { FiRefreshCw } from "react-icons/fi";
import { post } from "../api";
import type { Summary } from "../documents";
import { Age } from "../parts/Age";
import { Coverage } from "../parts/Coverage";
import { Notice } from "../parts/Notice";
import { Prose } from "../parts/Prose";
import { useAction } from "../parts/useAction";
import { count } from "../wording";

type Props = { summary: Summary; title?: string; actions?: ReactNode };

export function Overview({ summary, title, actions }: Props) {
  const { busy, fault, run } = useAction();
  const { running, why_not } = summary.scan;
  const scan = () => run(() => post("api/v2/dags/weave/dagRuns", { logical_date: null }));
  return (
    <Stack aria-label="Summary" as="section" gap={2}>
      <Flex align="center" gap={2} wrap="wrap">
        {title && <Heading size="xl">{title}</Heading>}
        <Text color="fg.muted" flex={1} ms={title ? 2 : 0} whiteSpace="nowrap">
          <Scanned summary={summary} />
        </Text>
        {why_not && (
          <Text color="fg.muted" fontSize="xs">
            <Prose text={why_not} />
          </Text>
        )}
        {actions}
        <Button disabled={why_not !== null} loading={busy || running} loadingText="Scanning" onClick={scan}>
          <FiRefreshCw aria-hidden /> Scan Now
        </Button>
      </Flex>
      {fault && <Notice status="error">The scan did not start. {fault}</Notice>}
      <Box borderRadius="md" borderWidth={1} p={3}>
        <Headline summary={summary} />
      </Box>
      <Notices notices={summary.notices} />
    </Stack>
  );
}

export function Scanned({ summary }: { summary: Summary }) {
  if (summary.scanned_at === null) return "Not scanned yet";
  return (
    <>
      Scanned <Age time={summary.scanned_at} />
    </>
  );
}

export function Headline({ summary }: { summary: Summary }) {
  return (
    <Stack gap={3}>
      <Box>
        <Text fontWeight="medium">{summary.headline}</Text>
        <Text color="fg.muted">
          {summary.no_rule_line}{" "}
          {summary.folded > 0 && `${count(summary.folded, "low-confidence problem")} counted, but not listed.`}
        </Text>
      </Box>
      <Coverage tally={summary.summary} />
    </Stack>
  );
}

export function Notices({ notices }: { notices: string[] }) {
  if (notices.length === 0) return null;
  return (
    <Notice status="warning">
      {notices.map((notice) => (
        <Text key={notice}>
          <Prose text={notice} />
        </Text>
      ))}
    </Notice>
  );
}
