import { Box, Button, Flex, HStack, Stack, Text } from "@chakra-ui/react";
import { FiBellOff, FiCornerDownRight } from "react-icons/fi";
import { useGet } from "../api";
import type { Cause, CausePage, Summary } from "../documents";
import { AcceptButton } from "../finding/AcceptButton";
import { Age } from "../parts/Age";
import { AnswerBadge } from "../parts/badges";
import { Go } from "../parts/Go";
import { Loaded } from "../parts/Loaded";
import { tabPath, useFindingPath, usePlace } from "../places";
import { dagToFix, type Fix } from "../sync/fix";
import { count, moment } from "../wording";
import { Choice, ClearFilters, Mine, Search, useIsFiltered } from "./filters";
import { Paging, usePage } from "./Paging";
import { CALM } from "./useSummary";

export function Causes({ summary, onFix }: { summary: Summary; onFix: Fix }) {
  const [{ search, dag, tag, mine }] = usePlace();
  const filters = { search, dag_id: dag, tag, mine: Boolean(mine), ...usePage().slice };
  const listed = useGet<CausePage>("weave/page/causes", filters, { ...CALM, keepPreviousData: true });
  const isFiltered = useIsFiltered();
  return (
    <Stack gap={2}>
      <Flex align="center" gap={2} role="search" wrap="wrap">
        <Search label="Search causes" />
        <Choice all="All DAGs" label="DAG" name="dag" options={summary.dag_ids} />
        <Choice all="All tags" label="Tag" name="tag" options={summary.tags} />
        <Mine />
        <ClearFilters />
      </Flex>
      <Loaded answer={listed} what="the causes">
        {({ total, problems, causes }) => (
          <Stack aria-busy={listed.isLoading} gap={2} opacity={listed.isLoading ? 0.5 : 1}>
            <Flex align="center" gap={2} wrap="wrap">
              {total > 0 && (
                <Text fontWeight="medium">
                  {count(total, "cause")} of {count(problems, "problem")}
                </Text>
              )}
              <Paging stale={listed.isLoading} total={total} />
            </Flex>
            {total > 0 ? (
              <Box aria-label="Causes" as="ul">
                {causes.map((cause) => (
                  <Item cause={cause} key={cause.id} onFix={onFix} />
                ))}
              </Box>
            ) : (
              <Text borderTopWidth={1} color="fg.muted" py={8} textAlign="center">
                {isFiltered
                  ? "No problem matches these filters."
                  : "No problems are listed. Coverage says what Weave hasn't checked."}
              </Text>
            )}
          </Stack>
        )}
      </Loaded>
    </Stack>
  );
}

function Item({ cause, onFix }: { cause: Cause; onFix: Fix }) {
  const { id, dag_id, task_id, owners, snooze } = cause;
  const path = useFindingPath()(id);
  const toFix = dagToFix(cause);
  return (
    <Flex align="start" as="li" borderTopWidth={1} columnGap={3} data-finding={id} p={2} rowGap={1} wrap="wrap">
      <Box flex="none" width={28}>
        <AnswerBadge finding={cause} />
      </Box>
      <Stack flex="1 1 18rem" gap={0.5} minWidth={0} overflowWrap="anywhere">
        <Text>
          <Go fontWeight={cause.read ? "normal" : "bold"} to={path}>
            {cause.title}
          </Go>{" "}
          in {dag_id ? <Go to={tabPath(dag_id)}>{dag_id}</Go> : cause.file}
          {task_id && ` / ${task_id}`}
        </Text>
        <Text lineClamp={{ base: 6, md: 3 }}>{cause.text}</Text>
        {cause.follows && (
          <HStack align="baseline" fontWeight="medium" gap={1}>
            <FiCornerDownRight aria-hidden style={{ flex: "none" }} /> {cause.follows}
          </HStack>
        )}
        <Text color="fg.muted" fontSize="xs">
          {owners.length > 0 ? `Owner: ${owners.join(", ")}` : "No owner"}
          {cause.first_seen && (
            <>
              {" · "}
              <Age time={cause.first_seen} />
            </>
          )}
        </Text>
        {snooze && (
          <HStack color="fg.muted" fontSize="xs" gap={1}>
            <FiBellOff aria-hidden style={{ flex: "none" }} /> Snoozed by {snooze.by} until {moment(snooze.until)}:{" "}
            {snooze.reason}
          </HStack>
        )}
      </Stack>
      {toFix && (
        <Button onClick={() => onFix(toFix)} size="xs" variant="outline">
          Fix
        </Button>
      )}
      {cause.may_accept && <AcceptButton id={id} />}
    </Flex>
  );
}
