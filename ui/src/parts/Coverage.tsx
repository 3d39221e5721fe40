import { Box, Flex, HStack } from "@chakra-ui/react";
import type { Tally } from "../documents";
import { figure } from "../wording";

// Nothing here is green: a task that was fully checked may well have a problem. Stripes tell without colour.
const PARTS = [
  { key: "checked", label: "fully checked", paint: { bg: "brand.solid" } },
  {
    key: "unchecked",
    label: "not fully checked",
    paint: { bgImage: "repeating-linear-gradient(135deg, {colors.amber.500} 0 3px, {colors.amber.200} 3px 6px)" },
  },
  { key: "no_rule", label: "no rule", paint: { borderColor: "fg.subtle", borderWidth: 1 } },
] as const;

export const inWords = (tally: Tally) =>
  PARTS.filter(({ key }) => key === "checked" || tally[key])
    .map(({ key, label }) => `${figure(tally[key])} ${label}`)
    .join(", ");

export function CoverageBar({ tally }: { tally: Tally }) {
  return (
    <Flex aria-label={`Of ${figure(tally.total)}: ${inWords(tally)}`} gap="2px" height={2} role="img" width="100%">
      {PARTS.filter(({ key }) => tally[key]).map(({ key, paint }) => (
        <Box borderRadius="xs" flex={`${tally[key]} 1 0`} key={key} minWidth={1} {...paint} />
      ))}
    </Flex>
  );
}

export function Coverage({ tally }: { tally: Tally }) {
  return (
    <Box>
      <CoverageBar tally={tally} />
      <Flex aria-hidden color="fg.muted" columnGap={4} fontSize="xs" mt={2} wrap="wrap">
        {PARTS.map(({ key, label, paint }) => (
          <HStack gap={1.5} key={key}>
            <Box borderRadius="xs" boxSize={2.5} {...paint} />
            {figure(tally[key])} {label}
          </HStack>
        ))}
      </Flex>
    </Box>
  );
}
