import { Box, Button, Flex, Spinner, Stack, Text } from "@chakra-ui/react";
import type { ApiError } from "../api";
import { CopyButton } from "../parts/CopyButton";
import type { Preview, Suggestion } from "./review";

type Props = { answer?: { preview?: Preview; fault?: ApiError }; chosen: Suggestion[] };

/** The patch for what is ticked or, where there is none, the lines to paste. */
export function Patch({ answer, chosen }: Props) {
  if (chosen.length === 0) return <Text color="fg.muted">Tick a suggestion to see its patch.</Text>;
  if (!answer) {
    return (
      <Flex align="center" color="fg.muted" gap={2} role="status">
        <Spinner size="sm" /> Trying the patch on a copy of the DAG's file
      </Flex>
    );
  }
  const { preview, fault } = answer;
  const patch = preview?.patch;
  const lines = chosen.filter(({ id }) => !preview?.gone.includes(id)).map(({ line }) => `${line}\n`);
  if (lines.length === 0) return <Text color="fg.muted">The DAG's file no longer needs these.</Text>;
  const text = patch?.text ?? lines.join("");
  const why = fault ? `Weave could not make a patch. ${fault.message}` : `Weave has no patch: ${preview?.no_patch}.`;
  return (
    <Stack aria-label="Patch" as="section" gap={2}>
      <Flex align="center" gap={2}>
        <Text flex={1} fontWeight={patch ? "medium" : "normal"}>
          {patch ? `Patch for ${patch.file}` : `${why} Paste these lines at the end of the DAG.`}
        </Text>
        <CopyButton label="Copy" value={text} />
        <Button asChild size="xs" variant="outline">
          <a
            download={patch ? `${patch.file.split("/").at(-1)}.patch` : "dependencies.txt"}
            href={`data:application/octet-stream${patch ? `;base64,${patch.base64}` : `,${encodeURIComponent(text)}`}`}
          >
            Download
          </a>
        </Button>
      </Flex>
      <Box as="pre" bg="bg.muted" borderRadius="md" fontSize="xs" maxHeight={60} overflow="auto" p={2} tabIndex={0}>
        {text.split(/(?<=\n)/).map((line, index) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: the lines of a patch never move
          <Box as="span" color={/^\+(?!\+\+)/.test(line) ? "fg.success" : undefined} fontFamily="mono" key={index}>
            {line}
          </Box>
        ))}
      </Box>
    </Stack>
  );
}
