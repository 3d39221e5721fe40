import { Box, Heading } from "@chakra-ui/react";
import type { ReactNode } from "react";

export function Section({ title, children }: { title: string; children: ReactNode }) {
  return (
    <Box aria-label={title} as="section">
      <Heading as="h3" mb={1} size="sm">
        {title}
      </Heading>
      {children}
    </Box>
  );
}
