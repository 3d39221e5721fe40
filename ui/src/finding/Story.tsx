import { Box, List, Stack, Text } from "@chakra-ui/react";
import type { Explained, Named, Story } from "../documents";
import { Go } from "../parts/Go";
import { Prose } from "../parts/Prose";
import { Section } from "../parts/Section";
import { runPath, taskPath, useFindingPath } from "../places";
import { capitalised, count, figure, moment } from "../wording";

const HAPPENINGS: Record<string, string> = { unaccepted: "Acceptance undone", woken: "Snooze ended" };

/** What lies behind a finding, and what to do about it. */
export function StoryOf({ finding, story }: { finding: Explained; story: Story }) {
  const { cause, symptoms, symptom_count, advice, rerun, history, owners } = story;
  return (
    <>
      {cause && (
        <Section title="It follows from">
          <Other finding={cause} />
        </Section>
      )}
      {story.failures.map(({ task_id, exception, lines, no_log }) => (
        <Section key={task_id} title={`Why "${task_id}" failed`}>
          <Text color={exception ? "fg.error" : "fg.muted"} whiteSpace="pre-wrap">
            {exception ?? `${capitalised(no_log ?? "it raised no exception")}.`}
          </Text>
          {lines.length > 0 && <Lines lines={lines} />}
        </Section>
      ))}
      {finding.answer === "problem" && <Changes dagId={finding.dag_id} story={story} />}
      {advice && (
        <Section title="What to do">
          <Prose text={advice} />
          {rerun.length > 0 && <Text mt={1}>Once the data is mended, run these again, in this order:</Text>}
          <List.Root as="ol" ps={6}>
            {rerun.map(({ dag_id, task_id }) => (
              <List.Item key={`${dag_id}/${task_id}`}>
                <Go to={taskPath(dag_id, task_id)}>
                  {dag_id} / {task_id}
                </Go>
              </List.Item>
            ))}
          </List.Root>
          {story.rerun_is_cut && <Text color="fg.muted">And more, which the table's graph shows.</Text>}
          {owners.length > 0 && <Text mt={1}>Its DAG belongs to {owners.join(", ")}.</Text>}
        </Section>
      )}
      {symptom_count > 0 && (
        <Section title={count(symptom_count, "symptom")}>
          {symptoms.map((each) => (
            <Other finding={each} key={each.id} />
          ))}
          {symptom_count > symptoms.length && <Text>And {figure(symptom_count - symptoms.length)} more.</Text>}
        </Section>
      )}
      {history.length > 0 && (
        <Section title="History">
          <ol>
            {history.map(({ what, at, by, reason }, index) => (
              // biome-ignore lint/suspicious/noArrayIndexKey: two events can be alike to the second
              <li key={index}>
                <Box as="span" color="fg.muted" me={2}>
                  {moment(at)}
                </Box>
                {HAPPENINGS[what] ?? capitalised(what)}
                {by && ` by ${by}`}
                {reason && `: ${reason}`}
              </li>
            ))}
          </ol>
        </Section>
      )}
    </>
  );
}

function Other({ finding: { id, title, dag_id, task_id } }: { finding: Named }) {
  return (
    <Text>
      <Go to={useFindingPath()(id)}>{title}</Go> in {[dag_id, task_id].filter(Boolean).join(" / ")}
    </Text>
  );
}

function Changes({ dagId, story: { last_good_run: good, changes } }: { dagId: string | null; story: Story }) {
  return (
    <Section title="What changed">
      {good && dagId ? (
        <Text color="fg.muted">
          {changes.length > 0 ? "Since" : "Weave knows of no change since"}{" "}
          <Go to={runPath(dagId, good.run_id)}>the last good run</Go>, which ended on {moment(good.ended_at)}.
        </Text>
      ) : (
        <Text color="fg.muted">Weave knows no good run before it to compare with.</Text>
      )}
      <Stack gap={1}>
        {changes.map(({ text, diff }) => (
          <Box key={text}>
            {text}
            {diff && <Lines isDiff lines={diff.split("\n")} />}
          </Box>
        ))}
      </Stack>
    </Section>
  );
}

const TINTS: Record<string, string> = { "+": "green.subtle", "-": "red.subtle" };

function Lines({ lines, isDiff }: { lines: string[]; isDiff?: boolean }) {
  return (
    <Box
      as="pre"
      bg="bg.muted"
      borderRadius="md"
      fontFamily="mono"
      fontSize="xs"
      maxHeight={64}
      mt={1}
      overflowY="auto"
      p={2}
      tabIndex={0}
      whiteSpace="pre-wrap"
    >
      {lines.map((line, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: the lines never move
        <Box as="span" bg={isDiff && index > 1 ? TINTS[line.charAt(0)] : undefined} display="block" key={index}>
          {line}
        </Box>
      ))}
    </Box>
  );
}
