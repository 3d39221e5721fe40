import { Box, Button, Flex, Link, Stack, Text } from "@chakra-ui/react";
import { address, post, useGet } from "../api";
import type { FindingPage } from "../documents";
import { AnswerBadge } from "../parts/badges";
import { Go } from "../parts/Go";
import { Loaded } from "../parts/Loaded";
import { Notice } from "../parts/Notice";
import { useAction } from "../parts/useAction";
import { useFindingPath } from "../places";
import { count } from "../wording";
import { Paging, usePage } from "./Paging";

/** It does not poll, so that Mark These Read seldom meets a finding that came a moment ago. */
export function Digest() {
  const unread = useGet<FindingPage>(
    "weave/page/findings",
    { unread: true, by_cause: true, ...usePage().slice },
    { keepPreviousData: true },
  );
  const { fault, run } = useAction();
  const pathOf = useFindingPath();
  return (
    <Loaded answer={unread} what="your digest">
      {({ total, findings }) => (
        <Stack gap={2}>
          <Flex align="center" gap={3} wrap="wrap">
            <Text fontWeight="medium">You have {total ? count(total, "unread finding") : "no unread findings"}.</Text>
            <Button
              disabled={total === 0 || unread.isLoading}
              onClick={() => run(() => post("weave/read", { ids: findings.map(({ id }) => id) }))}
              size="xs"
              variant="outline"
            >
              Mark These Read
            </Button>
            <Link color="fg.info" href={address("weave/digest", { format: "text" })} target="_blank">
              Plain text
            </Link>
            <Paging stale={unread.isLoading} total={total} />
          </Flex>
          {fault && <Notice status="error">{fault}</Notice>}
          <Box aria-label="Digest" as="ul">
            {findings.map((finding) => (
              <Flex align="start" as="li" borderTopWidth={1} key={finding.id} p={2} wrap="wrap">
                <Box flex="none" width={32}>
                  <AnswerBadge finding={finding} />
                </Box>
                <Text flex="1 1 18rem" maxWidth="60rem" overflowWrap="anywhere">
                  {finding.message} {finding.caused_by && "It follows from another problem. "}
                  {finding.snooze && `Snoozed by ${finding.snooze.by}. `}
                  <Go to={pathOf(finding.id)}>Details</Go>
                </Text>
              </Flex>
            ))}
          </Box>
        </Stack>
      )}
    </Loaded>
  );
}
