import { Button, Stack, Tabs } from "@chakra-ui/react";
import { useState } from "react";
import { FiGitMerge } from "react-icons/fi";
import { useGet } from "../api";
import type { FindingPage, Summary } from "../documents";
import { FindingDrawer } from "../finding/FindingDrawer";
import { Loaded } from "../parts/Loaded";
import { Notice } from "../parts/Notice";
import { usePlace } from "../places";
import type { Fix } from "../sync/fix";
import { SyncWindow } from "../sync/SyncWindow";
import { Tables } from "../tables/Tables";
import { dependencies } from "../wording";
import { Causes } from "./Causes";
import { Dags } from "./Dags";
import { Digest } from "./Digest";
import { Findings } from "./Findings";
import { NO_FILTERS } from "./filters";
import { Gaps } from "./Gaps";
import { Overview } from "./Overview";
import { Ready } from "./Ready";
import { useScrollMemory } from "./useScrollMemory";
import { CALM, useSummary } from "./useSummary";

const VIEWS = {
  causes: "Causes",
  coverage: "Coverage",
  readiness: "Readiness",
  dags: "DAGs",
  tables: "Tables",
  findings: "All Findings",
  digest: "Digest",
};

/** The page in the navigation or, with `dagId`, the tab of that DAG. */
export function WeavePage({ dagId }: { dagId?: string }) {
  const [sync, setSync] = useState<{ dagId: string; open: boolean }>();
  const fix: Fix = (id) => setSync({ dagId: id, open: true });
  return (
    <Stack fontSize="sm" gap={2} p={dagId ? 3 : 4} ref={useScrollMemory()}>
      <Loaded answer={useSummary(dagId)} what="its findings">
        {(summary) =>
          dagId ? <OneDag dagId={dagId} fix={fix} summary={summary} /> : <AllDags fix={fix} summary={summary} />
        }
      </Loaded>
      <FindingDrawer onFix={fix} />
      {sync && <SyncWindow key={sync.dagId} {...sync} onClose={() => setSync({ ...sync, open: false })} />}
    </Stack>
  );
}

function AllDags({ summary, fix }: { summary: Summary; fix: Fix }) {
  const [{ view }, go] = usePlace();
  const shown = view && view in VIEWS ? view : "causes";
  return (
    <>
      <Overview summary={summary} title="Weave" />
      <Tabs.Root
        colorPalette="brand"
        lazyMount
        onValueChange={({ value }) =>
          go({ ...NO_FILTERS, table: "", column: "", view: value === "causes" ? "" : value })
        }
        unmountOnExit
        value={shown}
      >
        <Tabs.List flexWrap="wrap" fontWeight="bold">
          {Object.entries(VIEWS).map(([value, label]) => (
            <Tabs.Trigger key={value} value={value}>
              {label}
            </Tabs.Trigger>
          ))}
        </Tabs.List>
        <Tabs.Content pt={3} value="causes">
          <Causes onFix={fix} summary={summary} />
        </Tabs.Content>
        <Tabs.Content pt={3} value="coverage">
          <Gaps summary={summary} />
        </Tabs.Content>
        <Tabs.Content pt={3} value="readiness">
          <Ready summary={summary} />
        </Tabs.Content>
        <Tabs.Content pt={3} value="findings">
          <Findings onFix={fix} summary={summary} />
        </Tabs.Content>
        <Tabs.Content pt={3} value="dags">
          <Dags summary={summary} />
        </Tabs.Content>
        <Tabs.Content pt={3} value="tables">
          <Tables />
        </Tabs.Content>
        <Tabs.Content pt={3} value="digest">
          <Digest />
        </Tabs.Content>
      </Tabs.Root>
    </>
  );
}

function OneDag({ dagId, summary, fix }: { dagId: string; summary: Summary; fix: Fix }) {
  const missing = { dag_id: dagId, rule: "order.missing", answer: "problem", limit: 1 };
  const suggested = useGet<FindingPage>("weave/page/findings", missing, CALM).data?.total ?? 0;
  const syncButton = (
    <Button onClick={() => fix(dagId)} variant="outline">
      <FiGitMerge aria-hidden /> Sync Dependencies
    </Button>
  );
  const review = (
    <Button onClick={() => fix(dagId)} size="xs">
      Review…
    </Button>
  );
  return (
    <>
      <Overview actions={syncButton} summary={summary} />
      {suggested > 0 && (
        <Notice action={review} status="info">
          Weave suggests {dependencies(suggested)} so that each task waits for the tables it reads.
        </Notice>
      )}
      <Findings dagId={dagId} onFix={fix} summary={summary} />
    </>
  );
}
