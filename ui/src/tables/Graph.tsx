import { Box, Flex, NativeSelect, Skeleton, Stack, Text } from "@chakra-ui/react";
import { type ComponentType, lazy, Suspense } from "react";
import { useGet } from "../api";
import { Guard } from "../parts/Guard";
import { Loaded } from "../parts/Loaded";
import { Notice } from "../parts/Notice";
import { usePlace } from "../places";
import type { FlowProps, Neighbourhood, WholeTable } from "./documents";

// This bundle's own address has the hash of both.
const Flow = lazy<ComponentType<FlowProps>>(() => import(import.meta.url.replace(/weave\.js(?=\?|$)/, "graph.js")));

export function Graph({ table }: { table: WholeTable }) {
  const [{ column = "" }, go] = usePlace();
  const around = useGet<Neighbourhood>(`weave/page/tables/${table.id}/graph`, { column });
  const names = table.columns.map(({ name }) => name);
  const chosen = names.find((name) => name.toLowerCase() === column.toLowerCase()) ?? column;
  return (
    <Stack aria-label="Graph" as="section" gap={2}>
      <Flex align="center" gap={3} wrap="wrap">
        <NativeSelect.Root colorPalette="brand" size="sm" width="16rem">
          <NativeSelect.Field
            aria-label="Follow"
            onChange={(event) => go({ column: event.target.value })}
            value={chosen}
          >
            <option value="">Follow the whole table</option>
            {[...new Set([...names, chosen])].filter(Boolean).map((name) => (
              <option key={name} value={name}>
                Follow the column {name}
              </option>
            ))}
          </NativeSelect.Field>
          <NativeSelect.Indicator />
        </NativeSelect.Root>
        <Text color="fg.muted">Sources are on the left. Each arrow says how it is known. Choose a box to go on.</Text>
      </Flex>
      <Loaded answer={around} what="the graph">
        {(graph) => (
          <Guard instead={<Notice status="error">Weave could not draw the graph. Reload the page.</Notice>}>
            <Box borderRadius="md" borderWidth={1} height={graph.nodes.length > 12 ? "34rem" : "18rem"}>
              <Suspense fallback={<Skeleton aria-busy aria-label="Loading the graph" height="100%" />}>
                <Flow
                  chosen={`${table.id} ${column}`}
                  graph={graph}
                  onChoose={(node) => go({ table: node.id, column: node.column ?? "" })}
                />
              </Suspense>
            </Box>
          </Guard>
        )}
      </Loaded>
    </Stack>
  );
}
