import { Button, CloseButton, Dialog, Portal, Skeleton, Stack, Text } from "@chakra-ui/react";
import { Age } from "../parts/Age";
import { Notice } from "../parts/Notice";
import { Tick } from "../parts/Tick";
import { count, dependencies } from "../wording";
import { Patch } from "./Patch";
import { type Action, CHANGED, type Review, usePreview, useReview } from "./review";

type Props = { dagId: string; open: boolean; onClose: () => void };

const DID = { apply: "Added", undo: "Took out", redo: "Put back" };

export function SyncWindow({ dagId, open, onClose }: Props) {
  return (
    <Dialog.Root lazyMount onOpenChange={onClose} open={open} scrollBehavior="inside" size="xl" unmountOnExit>
      <Portal>
        <Dialog.Backdrop />
        <Dialog.Positioner>
          <Dialog.Content colorPalette="brand" overflowWrap="anywhere">
            <Dialog.Header>
              <Dialog.Title>Sync Dependencies: {dagId}</Dialog.Title>
            </Dialog.Header>
            <Contents dagId={dagId} />
            <Dialog.CloseTrigger asChild>
              <CloseButton colorPalette="gray" size="sm" />
            </Dialog.CloseTrigger>
          </Dialog.Content>
        </Dialog.Positioner>
      </Portal>
    </Dialog.Root>
  );
}

function Contents({ dagId }: { dagId: string }) {
  const { review, ticked, setTicked, busy, done, fault, act } = useReview(dagId);
  const answer = usePreview(dagId, review, ticked);
  const lock = review?.lock ?? answer?.preview?.lock;
  const editable = review !== undefined && review.no_edit === null;
  const doing = (action: Action, possible: boolean) => ({
    disabled: !possible || Boolean(lock) || Boolean(busy),
    loading: busy === action,
    onClick: () => act(action),
  });
  return (
    <>
      <Dialog.Body>
        <Stack gap={3}>
          {fault?.status === CHANGED ? (
            <Notice status="error">
              <strong>DAG Changed.</strong> {fault.message} This is what Weave suggests now.
            </Notice>
          ) : (
            fault && <Notice status="error">{fault.message}</Notice>
          )}
          {done && (
            <Notice status="info">
              {DID[done.action]} {dependencies(done.dependencies)}. Airflow's graph shows that once it has read the file
              again.
            </Notice>
          )}
          {!review && !fault && <Skeleton aria-busy aria-label="Loading the suggestions" height={20} />}
          {review && review.suggestions.length > 0 && (
            <>
              <Stack align="start" aria-label="Suggestions" gap={2} role="group">
                {review.suggestions.map(({ id, writer, reader, table, unticked }) => (
                  <Stack gap={0} key={id}>
                    <Tick
                      checked={ticked.includes(id)}
                      label={`Run "${writer}" before "${reader}", which reads "${table}"`}
                      labelled
                      onChange={(on) => setTicked(on ? [...ticked, id] : ticked.filter((other) => other !== id))}
                    />
                    {unticked && (
                      <Text color="fg.muted" fontSize="sm" ps={7}>
                        Left for you to tick, since {unticked}.
                      </Text>
                    )}
                  </Stack>
                ))}
              </Stack>
              <Patch answer={answer} chosen={review.suggestions.filter(({ id }) => ticked.includes(id))} />
            </>
          )}
          {review && <Notes lock={lock} review={review} />}
        </Stack>
      </Dialog.Body>
      <Dialog.Footer>
        <Text color="fg.muted" flex={1} fontSize="xs">
          {review?.scanned_at && (
            <>
              Scanned <Age time={review.scanned_at} />.{" "}
            </>
          )}
          {review?.no_edit}
        </Text>
        {editable && (
          <>
            <Button variant="outline" {...doing("undo", review.undo.length > 0)}>
              Undo
            </Button>
            <Button variant="outline" {...doing("redo", review.redo.length > 0)}>
              Redo
            </Button>
            <Button {...doing("apply", ticked.length > 0 && answer !== undefined && !answer.preview?.no_patch)}>
              Add Connectors
            </Button>
          </>
        )}
      </Dialog.Footer>
    </>
  );
}

function Notes({ review, lock }: { review: Review; lock?: string | null }) {
  const { suggestions, wrong_order, unchecked, overtaken } = review;
  const inOrder = wrong_order.length + unchecked.length + overtaken === 0;
  return (
    <>
      {suggestions.length === 0 && (
        <Text>
          {inOrder
            ? "Nothing to add. Every task already runs after the tasks that write the tables it reads."
            : "Weave has nothing to suggest."}
        </Text>
      )}
      {lock && (
        <Notice status="warning">This DAG is locked: {lock}. Unlock it to add dependencies or undo them.</Notice>
      )}
      {wrong_order.length > 0 && (
        <Notice status="warning">
          {count(wrong_order.length, "task is", "tasks are")} already in the wrong order. Weave moves no dependency, so
          check these in the DAG's file:
          {wrong_order.map(({ writer, reader, table }) => (
            <Text key={`${writer}/${reader}/${table}`}>
              "{reader}" runs before "{writer}", which writes "{table}".
            </Text>
          ))}
        </Notice>
      )}
      {unchecked.map((reason) => (
        <Notice key={reason} status="warning">
          Weave can't fully check this DAG's order: {reason}.
        </Notice>
      ))}
      {overtaken > 0 && (
        <Notice status="info">
          The DAG has changed since its scan, and {count(overtaken, "suggestion is", "suggestions are")} left out. Scan
          again to have it judged as it is now.
        </Notice>
      )}
    </>
  );
}
