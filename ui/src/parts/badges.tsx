import { Badge } from "@chakra-ui/react";
import type { ReactNode } from "react";
import { FiAlertCircle, FiCheck, FiHelpCircle, FiMinus } from "react-icons/fi";
import type { DagRow, Finding, Readiness } from "../documents";
import type { TableRow } from "../tables/documents";
import { count } from "../wording";

const LOOKS = {
  problem: { Icon: FiAlertCircle, colorPalette: "red", variant: "solid" },
  doubtful: { Icon: FiAlertCircle, colorPalette: "red", variant: "outline" },
  unchecked: { Icon: FiHelpCircle, colorPalette: "amber", variant: "surface" },
  no_rule: { Icon: FiMinus, colorPalette: "gray", variant: "outline" },
  checked: { Icon: FiCheck, colorPalette: "green", variant: "surface" },
} as const;

function Pill({ look, children }: { look: keyof typeof LOOKS; children: ReactNode }) {
  const { Icon, ...style } = LOOKS[look];
  return (
    <Badge borderRadius="full" px={2} {...style}>
      <Icon aria-hidden />
      {children}
    </Badge>
  );
}

export function AnswerBadge({ finding }: { finding: Finding }) {
  if (finding.answer !== "problem") return <Pill look="unchecked">Not checked</Pill>;
  if (finding.confidence === "low") return <Pill look="doubtful">Low confidence</Pill>;
  return <Pill look="problem">Problem</Pill>;
}

export function ReadyBadge({ state }: { state: Readiness["state"] }) {
  return state === "not_ready" ? <Pill look="problem">Not ready</Pill> : <Pill look="unchecked">Not known</Pill>;
}

const STATES = { unchecked: "Not fully checked", no_rule: "No rule", checked: "No problems found" };

export function StateBadge({ dag }: { dag: DagRow }) {
  if (dag.state !== "problem") return <Pill look={dag.state}>{STATES[dag.state]}</Pill>;
  const problems = count(dag.problems, "problem");
  if (dag.low_confidence === dag.problems) return <Pill look="doubtful">{problems}, low confidence</Pill>;
  return <Pill look="problem">{problems}</Pill>;
}

export function TableBadge({ table: { state, problems } }: { table: TableRow }) {
  if (state === "problem") return <Pill look={state}>{count(problems, "problem")}</Pill>;
  if (state === "doubtful") return <Pill look={state}>{count(problems, "problem")}, low confidence</Pill>;
  return <Pill look={state}>{STATES[state]}</Pill>;
}
