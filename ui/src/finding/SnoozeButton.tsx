import { Field, Input } from "@chakra-ui/react";
import { post } from "../api";
import { count } from "../wording";
import { ReasonDialog } from "./ReasonDialog";

const dayIn = (days: number) => new Date(Date.now() + days * 86_400_000).toISOString().slice(0, 10);

export function SnoozeButton({ ids }: { ids: string[] }) {
  return (
    <ReasonDialog
      disabled={ids.length === 0}
      meaning="A snoozed problem stays listed and counted, and neither it nor its symptoms send messages or alerts. It wakes when the snooze ends or the problem changes."
      send={(form) => post("weave/snooze", { ids, reason: form.get("reason"), until: `${form.get("day")}T23:59:59Z` })}
      title={`Snooze ${count(ids.length, "problem")} for everyone`}
      verb="Snooze"
    >
      <Field.Root required>
        <Field.Label>Until the end of (UTC)</Field.Label>
        <Input defaultValue={dayIn(7)} max={dayIn(365)} min={dayIn(0)} name="day" size="sm" type="date" width={44} />
      </Field.Root>
    </ReasonDialog>
  );
}
