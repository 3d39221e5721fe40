import { Box, Flex, Heading, Stack, Text } from "@chakra-ui/react";
import { useGet } from "../api";
import type { Gap, Summary } from "../documents";
import { Go } from "../parts/Go";
import { Loaded } from "../parts/Loaded";
import { Prose } from "../parts/Prose";
import { pagePath, usePlace } from "../places";
import { capitalised, figure } from "../wording";
import { Choice, ClearFilters, Mine } from "./filters";

const MOST_LISTED = 50;
const subjects = (number: number) => (number === 1 ? "1 task or DAG" : `${figure(number)} tasks and DAGs`);

/** The Coverage view. */
export function Gaps({ summary }: { summary: Summary }) {
  const [{ dag, tag, mine }] = usePlace();
  const filters = { dag_id: dag, tag, mine: Boolean(mine), limit: MOST_LISTED };
  return (
    <Stack gap={2}>
      <Flex align="center" gap={2} role="search" wrap="wrap">
        <Choice all="All DAGs" label="DAG" name="dag" options={summary.dag_ids} />
        <Choice all="All tags" label="Tag" name="tag" options={summary.tags} />
        <Mine />
        <ClearFilters />
      </Flex>
      <Loaded answer={useGet<{ gaps: Gap[] }>("weave/page/coverage", filters)} what="its coverage">
        {({ gaps }) => (
          <>
            <Text fontWeight="medium">
              {gaps.length > 0
                ? `Weave hasn't fully checked ${subjects(gaps.reduce((sum, gap) => sum + gap.count, 0))}.`
                : "Nothing here that has a rule was left unchecked."}
            </Text>
            {gaps.map((gap) => (
              <Reason gap={gap} key={gap.kind} />
            ))}
          </>
        )}
      </Loaded>
    </Stack>
  );
}

function Reason({ gap }: { gap: Gap }) {
  const more = gap.count - gap.subjects.length;
  return (
    <Box aria-label={gap.reason} as="section" borderTopWidth={1} overflowWrap="anywhere" p={2}>
      <Heading as="h3" size="sm">
        {capitalised(gap.reason)}
      </Heading>
      <Text>
        <Prose text={gap.step} />
      </Text>
      <details>
        <Box as="summary" color="fg.info" cursor="pointer">
          {subjects(gap.count)}
        </Box>
        <Stack as="ul" gap={1} ps={4} pt={1}>
          {gap.subjects.map(({ dag_id, task_id, file, reason }) => (
            <li key={`${dag_id}/${task_id}`}>
              <Go to={pagePath({ view: "findings", answer: "unchecked", dag: dag_id, search: task_id ?? "" })}>
                {file ?? dag_id}
                {task_id && ` / ${task_id}`}
              </Go>
              : {reason}.
            </li>
          ))}
          {more > 0 && <li>And {figure(more)} more. Choose a DAG or a tag to see them.</li>}
        </Stack>
      </details>
    </Box>
  );
}
