import { Button, Flex, Stack, Text } from "@chakra-ui/react";
import { useState } from "react";
import { post, useGet } from "../api";
import type { Finding, FindingPage, Summary } from "../documents";
import { SnoozeButton } from "../finding/SnoozeButton";
import { Loaded } from "../parts/Loaded";
import { Notice } from "../parts/Notice";
import { Tick } from "../parts/Tick";
import { useAction } from "../parts/useAction";
import { usePlace } from "../places";
import type { Fix } from "../sync/fix";
import { capitalised } from "../wording";
import { FindingTable } from "./FindingTable";
import { Choice, ClearFilters, Mine, Search, useIsFiltered } from "./filters";
import { Paging, usePage } from "./Paging";
import { CALM } from "./useSummary";

type Props = { summary: Summary; dagId?: string; onFix: Fix };

export function Findings({ summary, dagId, onFix }: Props) {
  const [{ search, answer, family, dag, tag, unread, mine }, go] = usePlace();
  const filters = {
    search,
    answer,
    family,
    dag_id: dagId ?? dag,
    tag,
    unread: Boolean(unread),
    mine: Boolean(mine),
    ...usePage().slice,
  };
  const listed = useGet<FindingPage>("weave/page/findings", filters, { ...CALM, keepPreviousData: true });
  const said = (option: string) => ({ problem: "Problems", unchecked: "Not checked" })[option] ?? option;
  return (
    <Stack gap={2}>
      <Flex align="center" gap={2} role="search" wrap="wrap">
        <Search label="Search findings" />
        <Choice all="All answers" label="Answer" name="answer" options={["problem", "unchecked"]} said={said} />
        <Choice all="All families" label="Family" name="family" options={summary.families} said={capitalised} />
        {!dagId && <Choice all="All DAGs" label="DAG" name="dag" options={summary.dag_ids} />}
        {!dagId && <Choice all="All tags" label="Tag" name="tag" options={summary.tags} />}
        <Tick
          checked={Boolean(unread)}
          label="Unread"
          labelled
          onChange={(on) => go({ unread: on ? "1" : "", page: "" })}
        />
        {!dagId && <Mine />}
        <ClearFilters />
      </Flex>
      <Text color="fg.muted" fontSize="xs">
        The summary counts tasks and DAGs. This list has a row for each problem, and for each rule that could not judge
        one.
      </Text>
      <Loaded answer={listed} what="the findings">
        {(page) => <Listing inDag={Boolean(dagId)} onFix={onFix} page={page} stale={listed.isLoading} />}
      </Loaded>
    </Stack>
  );
}

type ListingProps = { page: FindingPage; stale: boolean; inDag: boolean; onFix: Fix };

function Listing({ page, stale, inDag, onFix }: ListingProps) {
  const [ticked, setTicked] = useState<Finding["id"][]>([]);
  const { fault, run } = useAction();
  const isFiltered = useIsFiltered();
  // Only what is on show can be acted on.
  const selected = page.findings.filter(({ id }) => ticked.includes(id));
  const ids = selected.map(({ id }) => id);
  const small = { disabled: ids.length === 0, size: "xs", variant: "outline" } as const;
  return (
    <Stack aria-busy={stale} gap={2} opacity={stale ? 0.5 : 1}>
      <Flex align="center" gap={2} wrap="wrap">
        <Button {...small} onClick={() => run(() => post("weave/read", { ids }))}>
          Mark Read
        </Button>
        <Button {...small} onClick={() => run(() => post("weave/unread", { ids }))}>
          Mark Unread
        </Button>
        {page.findings.some((each) => each.may_snooze) && (
          <SnoozeButton ids={selected.filter((each) => each.may_snooze).map(({ id }) => id)} />
        )}
        {ids.length > 0 && <Text color="fg.muted">{ids.length} selected</Text>}
        <Paging stale={stale} total={page.total} />
      </Flex>
      {fault && <Notice status="error">{fault}</Notice>}
      {page.total > 0 ? (
        <FindingTable findings={page.findings} inDag={inDag} onFix={onFix} onSelect={setTicked} selected={ids} />
      ) : (
        <Text borderTopWidth={1} color="fg.muted" py={8} textAlign="center">
          {isFiltered ? "No finding matches these filters." : "No findings. The summary says how much Weave checked."}
        </Text>
      )}
    </Stack>
  );
}
