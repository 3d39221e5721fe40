import { CloseButton, Dialog, Portal } from "@chakra-ui/react";

type Props = { dagId: string; open: boolean; onClose: () => void; onChanged: () => void };

export function SyncWindow({ dagId, open, onClose }: Props) {
  return (
    <Dialog.Root lazyMount onOpenChange={onClose} open={open} size="lg" unmountOnExit>
      <Portal>
        <Dialog.Backdrop />
        <Dialog.Positioner>
          <Dialog.Content>
            <Dialog.Header>
              <Dialog.Title>Sync Dependencies</Dialog.Title>
            </Dialog.Header>
            <Dialog.Body>Run `weave sync` on the file of the DAG "{dagId}".</Dialog.Body>
            <Dialog.CloseTrigger asChild>
              <CloseButton size="sm" />
            </Dialog.CloseTrigger>
          </Dialog.Content>
        </Dialog.Positioner>
      </Portal>
    </Dialog.Root>
  );
}
