import { Box, CloseButton, Portal, Stack, Text } from "@chakra-ui/react";
import { useEffect, useSyncExternalStore } from "react";
import { post, useGet } from "../api";
import type { Message } from "../documents";
import { Go } from "../parts/Go";
import { close, onShow, show, subscribe, type Toast } from "./toasts";

/** On every page of Airflow's. It says nothing of its own failures: the Weave page does. */
export function Messages() {
  const { data, isValidating } = useGet<{ messages: Message[] }>("weave/messages", {}, { refreshInterval: 15_000 });
  useEffect(() => {
    if (isValidating || !data?.messages.length || document.visibilityState === "hidden") return;
    show(data.messages);
    // If this fails, the next poll brings the same messages and tries again.
    post("weave/messages/dismiss", { ids: data.messages.map(({ id }) => id) }).catch(() => undefined);
  }, [data, isValidating]);
  const toasts = useSyncExternalStore(subscribe, onShow);
  return (
    <Portal>
      <Stack
        aria-label="Weave's messages"
        aria-live="polite"
        bottom={4}
        insetEnd={4}
        maxHeight="calc(100vh - 2rem)"
        pointerEvents="auto"
        position="fixed"
        role="log"
        width="min(26rem, 100vw - 2rem)"
        // Under any window, whose buttons it would cover.
        zIndex="banner"
      >
        {toasts.map((toast) => (
          <Card key={toast.id} toast={toast} />
        ))}
      </Stack>
    </Portal>
  );
}

function Card({ toast: { id, title, lines, more, to } }: { toast: Toast }) {
  return (
    <Stack
      as="article"
      bg="bg.panel"
      borderColor="border.emphasized"
      borderRadius="md"
      borderStartColor="brand.solid"
      borderStartWidth={4}
      borderWidth={1}
      cursor="pointer"
      fontSize="sm"
      gap={1}
      onClick={() => close(id)}
      overflowWrap="anywhere"
      p={3}
      position="relative"
      shadow="lg"
    >
      <Text fontWeight="bold" pe={6}>
        {title}
      </Text>
      {lines.map((line) => (
        <Text key={line} lineClamp={4}>
          {line}
        </Text>
      ))}
      {more && <Text color="fg.muted">{more}</Text>}
      <Box>
        <Go fontWeight="medium" to={to}>
          Open Weave
        </Go>
      </Box>
      <CloseButton colorPalette="gray" insetEnd={1} position="absolute" size="xs" top={1} />
    </Stack>
  );
}
