import { Messages } from "./messages/Messages";
import { HomeCard } from "./page/HomeCard";
import { WeavePage } from "./page/WeavePage";
import { Guard } from "./parts/Guard";
import { Notice } from "./parts/Notice";

const broken = <Notice status="error">Weave could not draw its findings. Reload the page, or run weave report.</Notice>;

// Airflow looks for each app of plugin.py under its name.
Object.assign(globalThis, {
  Weave: ({ dagId }: { dagId?: string }) => (
    <Guard instead={broken} key={dagId}>
      <WeavePage dagId={dagId} />
    </Guard>
  ),
  WeaveCard: () => (
    <Guard instead={broken}>
      <HomeCard />
    </Guard>
  ),
  WeaveMessages: () => (
    <Guard instead={null}>
      <Messages />
    </Guard>
  ),
});
