import { useEffect, useState } from "react";
import { refresh, useGet } from "../api";
import type { Summary } from "../documents";

export const CALM = { refreshInterval: 60_000 };
const CLOSELY = { refreshInterval: 4000 };

/** Follows a running scan closely, and has the lists read again when it ends. */
export function useSummary(dagId?: string) {
  const [following, setFollowing] = useState(false);
  const answer = useGet<Summary>("weave/page/summary", { dag_id: dagId }, following ? CLOSELY : CALM);
  const running = answer.data?.scan.running ?? false;
  useEffect(() => {
    if (following && !running) refresh();
    setFollowing(running);
  }, [following, running]);
  return answer;
}
