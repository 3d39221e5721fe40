import { Box, Flex, Heading, HStack, Stack, Text } from "@chakra-ui/react";
import { FiHash } from "react-icons/fi";
import { useGet } from "../api";
import type { CausePage } from "../documents";
import { AnswerBadge } from "../parts/badges";
import { Go } from "../parts/Go";
import { Loaded } from "../parts/Loaded";
import { pagePath } from "../places";
import { Headline, Notices, Scanned } from "./Overview";
import { CALM, useSummary } from "./useSummary";

export function HomeCard() {
  const answer = useSummary();
  const worst = useGet<CausePage>("weave/page/causes", { limit: 4 }, CALM).data?.causes ?? [];
  return (
    // The home page sorts its sections by `order`. This puts the card under Airflow's counts of DAGs.
    <Box aria-label="Weave" as="section" fontSize="sm" order={3}>
      <HStack color="fg.muted" gap={1} mb={2}>
        <FiHash aria-hidden />
        <Heading size="xs">Weave</Heading>
      </HStack>
      <Loaded answer={answer} what="its findings">
        {(summary) => (
          <Stack borderRadius="md" borderWidth={1} gap={3} p={3}>
            <Headline summary={summary} />
            <Notices notices={summary.notices} />
            <Stack aria-label="Most urgent" as="ul" gap={1}>
              {worst.map((cause) => (
                <HStack as="li" key={cause.id} wrap="wrap">
                  <AnswerBadge finding={cause} />
                  <Go fontWeight="bold" to={pagePath({ finding: cause.id })}>
                    {cause.title} in {[cause.dag_id ?? cause.file, cause.task_id].filter(Boolean).join(" / ")}
                  </Go>
                  <Text color="fg.muted">{cause.follows}</Text>
                </HStack>
              ))}
            </Stack>
            <Flex align="center" columnGap={5} rowGap={2} wrap="wrap">
              <Text color="fg.muted" ms="auto">
                <Scanned summary={summary} />
              </Text>
              <Go to={pagePath()}>Open Weave</Go>
            </Flex>
          </Stack>
        )}
      </Loaded>
    </Box>
  );
}
