import { useState } from "react";
import { refresh } from "../api";

/** Runs one change at a time, and then reads the page afresh. `run` tells whether the change was made. */
export function useAction() {
  const [busy, setBusy] = useState(false);
  const [fault, setFault] = useState<string>();
  async function run(change: () => Promise<unknown>): Promise<boolean> {
    if (busy) return false;
    setBusy(true);
    setFault(undefined);
    try {
      await change();
      await refresh();
      return true;
    } catch (error) {
      setFault((error as Error).message);
      return false;
    } finally {
      setBusy(false);
    }
  }
  return { busy, fault, run };
}
