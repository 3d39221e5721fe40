import { Box, Button, Text } from "@chakra-ui/react";
import { useState } from "react";
import { refresh, useGet } from "./api";
import { SyncWindow } from "./sync/SyncWindow";

function Weave({ dagId }: { dagId?: string }) {
  const { data, error } = useGet<{ headline: string }>("weave/page/summary", { dag_id: dagId });
  const [open, setOpen] = useState(false);
  return (
    <Box p={4}>
      <Text>{error?.message ?? data?.headline}</Text>
      {dagId && (
        <>
          <Button onClick={() => setOpen(true)}>Sync Dependencies</Button>
          <SyncWindow dagId={dagId} onChanged={refresh} onClose={() => setOpen(false)} open={open} />
        </>
      )}
    </Box>
  );
}

// Airflow looks for each app of plugin.py under its name.
Object.assign(globalThis, { Weave });
