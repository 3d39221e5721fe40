import { Code } from "@chakra-ui/react";

/** Weave's own wording, which has Markdown's backticks, and links to a manual that the server does not hold. */
export function Prose({ text }: { text: string }) {
  const pieces = text.replaceAll(/\[([^\]]+)\]\([^)]+\)/g, "$1").split("`");
  return pieces.map((piece, index) =>
    index % 2 ? (
      // biome-ignore lint/suspicious/noArrayIndexKey: the pieces of a sentence never move
      <Code colorPalette="gray" key={index} size="sm">
        {piece}
      </Code>
    ) : (
      piece
    ),
  );
}
