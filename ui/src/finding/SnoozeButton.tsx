import { Button, Dialog, Field, Input, Portal, Stack, Text } from "@chakra-ui/react";
import { type SubmitEvent, useState } from "react";
import { post } from "../api";
import { Notice } from "../parts/Notice";
import { useAction } from "../parts/useAction";
import { count } from "../wording";

const dayIn = (days: number) => new Date(Date.now() + days * 86_400_000).toISOString().slice(0, 10);

export function SnoozeButton({ ids }: { ids: string[] }) {
  const [open, setOpen] = useState(false);
  return (
    <Dialog.Root lazyMount onOpenChange={(now) => setOpen(now.open)} open={open} size="md" unmountOnExit>
      <Dialog.Trigger asChild>
        <Button disabled={ids.length === 0} size="xs" variant="outline">
          Snooze…
        </Button>
      </Dialog.Trigger>
      <Portal>
        <Dialog.Backdrop />
        <Dialog.Positioner>
          <Dialog.Content colorPalette="brand">
            <Form ids={ids} onDone={() => setOpen(false)} />
          </Dialog.Content>
        </Dialog.Positioner>
      </Portal>
    </Dialog.Root>
  );
}

function Form({ ids, onDone }: { ids: string[]; onDone: () => void }) {
  const { fault, run } = useAction();
  async function submit(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const snooze = { ids, reason: form.get("reason"), until: `${form.get("day")}T23:59:59Z` };
    if (await run(() => post("weave/snooze", snooze))) onDone();
  }
  return (
    <form onSubmit={submit}>
      <Dialog.Header>
        <Dialog.Title>Snooze {count(ids.length, "problem")} for everyone</Dialog.Title>
      </Dialog.Header>
      <Dialog.Body>
        <Stack gap={4}>
          <Text color="fg.muted">
            A snoozed problem stays listed and counted, and sends no messages or alerts. It wakes when the snooze ends
            or the problem changes.
          </Text>
          <Field.Root required>
            <Field.Label>Reason</Field.Label>
            <Input autoComplete="off" maxLength={500} name="reason" pattern=".*\S.*" size="sm" />
          </Field.Root>
          <Field.Root required>
            <Field.Label>Until the end of (UTC)</Field.Label>
            <Input
              defaultValue={dayIn(7)}
              max={dayIn(365)}
              min={dayIn(0)}
              name="day"
              size="sm"
              type="date"
              width={44}
            />
          </Field.Root>
          {fault && <Notice status="error">{fault}</Notice>}
        </Stack>
      </Dialog.Body>
      <Dialog.Footer>
        <Dialog.ActionTrigger asChild>
          <Button variant="outline">Cancel</Button>
        </Dialog.ActionTrigger>
        <Button type="submit">Snooze</Button>
      </Dialog.Footer>
    </form>
  );
}
