import { post } from "../api";
import { usePlace } from "../places";
import { ReasonDialog } from "./ReasonDialog";

/** Afterwards the finding is on no list, so it is opened, with its button to undo. */
export function AcceptButton({ id }: { id: string }) {
  const [{ finding }, go] = usePlace();
  async function send(form: FormData) {
    await post("weave/accept", { ids: [id], reason: form.get("reason") });
    if (finding !== id) go({ finding: id });
  }
  return (
    <ReasonDialog
      meaning="The problem and its symptoms clear for everyone, and later runs are compared with this one. A further change is still reported. You can undo it."
      send={send}
      title="Accept this as the new normal"
      verb="Accept"
    />
  );
}
