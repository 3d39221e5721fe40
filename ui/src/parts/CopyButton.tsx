import { Button, Clipboard } from "@chakra-ui/react";

export function CopyButton({ label, value }: { label: string; value: string }) {
  return (
    <Clipboard.Root display="flex" value={value}>
      <Clipboard.Trigger aria-label={label} asChild>
        <Button size="xs" variant="outline">
          <Clipboard.Indicator copied="Copied">{label}</Clipboard.Indicator>
        </Button>
      </Clipboard.Trigger>
    </Clipboard.Root>
  );
}
