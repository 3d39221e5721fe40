import { Alert } from "@chakra-ui/react";
import type { ReactNode } from "react";

type Props = { status: "error" | "info" | "warning"; children: ReactNode; action?: ReactNode };

export function Notice({ status, children, action }: Props) {
  return (
    <Alert.Root alignItems="center" px={3} py={2} role={status === "error" ? "alert" : "note"} status={status}>
      <Alert.Indicator boxSize={4} />
      <Alert.Content display="block" overflowWrap="anywhere">
        {children}
      </Alert.Content>
      {action}
    </Alert.Root>
  );
}
