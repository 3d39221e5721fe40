import { Button, Dialog, Field, Input, Portal, Stack, Text } from "@chakra-ui/react";
import { type ReactNode, type SubmitEvent, useState } from "react";
import { Notice } from "../parts/Notice";
import { useAction } from "../parts/useAction";

type Props = {
  verb: string;
  title: string;
  meaning: string;
  disabled?: boolean;
  send: (form: FormData) => Promise<unknown>;
  /** Fields besides the reason. */
  children?: ReactNode;
};

/** A button for a change that the whole team sees, and that takes a reason. */
export function ReasonDialog(props: Props) {
  const [open, setOpen] = useState(false);
  return (
    <Dialog.Root lazyMount onOpenChange={(now) => setOpen(now.open)} open={open} size="md" unmountOnExit>
      <Dialog.Trigger asChild>
        <Button disabled={props.disabled} size="xs" variant="outline">
          {props.verb}…
        </Button>
      </Dialog.Trigger>
      <Portal>
        <Dialog.Backdrop />
        <Dialog.Positioner>
          <Dialog.Content colorPalette="brand">
            <Form {...props} onDone={() => setOpen(false)} />
          </Dialog.Content>
        </Dialog.Positioner>
      </Portal>
    </Dialog.Root>
  );
}

function Form({ verb, title, meaning, send, children, onDone }: Props & { onDone: () => void }) {
  const { fault, run } = useAction();
  async function submit(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    // It closes before the page is read again, which may take its button away.
    await run(() => send(form).then(onDone));
  }
  return (
    <form onSubmit={submit}>
      <Dialog.Header>
        <Dialog.Title>{title}</Dialog.Title>
      </Dialog.Header>
      <Dialog.Body>
        <Stack gap={4}>
          <Text color="fg.muted">{meaning}</Text>
          <Field.Root required>
            <Field.Label>Reason</Field.Label>
            <Input autoComplete="off" maxLength={500} name="reason" pattern=".*\S.*" size="sm" />
          </Field.Root>
          {children}
          {fault && <Notice status="error">{fault}</Notice>}
        </Stack>
      </Dialog.Body>
      <Dialog.Footer>
        <Dialog.ActionTrigger asChild>
          <Button variant="outline">Cancel</Button>
        </Dialog.ActionTrigger>
        <Button type="submit">{verb}</Button>
      </Dialog.Footer>
    </form>
  );
}
