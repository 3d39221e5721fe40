import { Box, Flex, Stack, Text } from "@chakra-ui/react";
import { useGet } from "../api";
import type { Readiness, Summary } from "../documents";
import { ReadyBadge } from "../parts/badges";
import { Go } from "../parts/Go";
import { Loaded } from "../parts/Loaded";
import { Prose } from "../parts/Prose";
import { pagePath, useFindingPath, usePlace } from "../places";
import { Choice } from "./filters";
import { CALM } from "./useSummary";

export function Ready({ summary }: { summary: Summary }) {
  const [{ tag }] = usePlace();
  return (
    <Stack gap={3}>
      <Choice all="Choose a tag" label="Tag" name="tag" options={summary.tags} />
      {tag ? <Answer tag={tag} /> : <Text color="fg.muted">Weave gives one answer for all the DAGs with a tag.</Text>}
    </Stack>
  );
}

function Answer({ tag }: { tag: string }) {
  const pathOf = useFindingPath();
  return (
    <Loaded answer={useGet<Readiness>("weave/ready", { tag }, CALM)} what="their readiness">
      {({ headline, summary, dag_ids, reasons }) => (
        <Stack aria-label="Readiness" as="section" gap={1} overflowWrap="anywhere">
          <Text fontSize="md" fontWeight="bold">
            {headline}
          </Text>
          <Text color="fg.muted">
            {summary} The DAGs: {dag_ids.join(", ")}.
          </Text>
          <Box as="ul" mt={2}>
            {reasons.map(({ state, text, finding_id }) => (
              <Flex align="start" as="li" borderTopWidth={1} columnGap={3} key={finding_id ?? text} p={2} wrap="wrap">
                <Box flex="none" width={28}>
                  <ReadyBadge state={state} />
                </Box>
                <Text flex="1 1 18rem">
                  {finding_id ? text : <Prose text={text} />}{" "}
                  <Go to={finding_id ? pathOf(finding_id) : pagePath({ view: "coverage", tag })}>Details</Go>
                </Text>
              </Flex>
            ))}
          </Box>
        </Stack>
      )}
    </Loaded>
  );
}
