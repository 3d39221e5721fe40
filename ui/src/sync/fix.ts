import type { Finding } from "../documents";

/** Opens the Sync Dependencies window. */
export type Fix = (dagId: string) => void;

export const dagToFix = ({ rule, answer, dag_id }: Finding) =>
  rule === "order.missing" && answer === "problem" ? dag_id : null;
