import { Button, Skeleton } from "@chakra-ui/react";
import type { ReactNode } from "react";
import type { SWRResponse } from "swr";
import { type ApiError, refresh } from "../api";
import { Notice } from "./Notice";

type Props<T> = { answer: SWRResponse<T, ApiError>; what: string; children: (data: T) => ReactNode };

/** An answer that failed or has not come is never drawn as an empty or an earlier one. */
export function Loaded<T>({ answer: { data, error }, what, children }: Props<T>) {
  if (error) {
    const again = (
      <Button colorPalette="red" onClick={refresh} size="xs" variant="outline">
        Try Again
      </Button>
    );
    return (
      <Notice action={again} status="error">
        <strong>Weave could not read {what}.</strong> {error.message}
      </Notice>
    );
  }
  return data === undefined ? <Skeleton aria-busy aria-label={`Loading ${what}`} height={20} /> : children(data);
}
