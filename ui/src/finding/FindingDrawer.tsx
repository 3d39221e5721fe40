import { Button, CloseButton, Drawer, Flex, Portal, Stack, Text } from "@chakra-ui/react";
import { useRef } from "react";
import { useHref } from "react-router-dom";
import { address, post, useGet } from "../api";
import type { Explained, Story } from "../documents";
import { AnswerBadge } from "../parts/badges";
import { CopyButton } from "../parts/CopyButton";
import { Guard } from "../parts/Guard";
import { Loaded } from "../parts/Loaded";
import { Notice } from "../parts/Notice";
import { Prose } from "../parts/Prose";
import { Section } from "../parts/Section";
import { useAction } from "../parts/useAction";
import { pagePath, usePlace } from "../places";
import { dagToFix, type Fix } from "../sync/fix";
import { heading, moment } from "../wording";
import { AcceptButton } from "./AcceptButton";
import { Drawing } from "./Drawing";
import { Facts } from "./Facts";
import { SnoozeButton } from "./SnoozeButton";
import { StoryOf } from "./Story";

/** Open while the address names a finding. */
export function FindingDrawer({ onFix }: { onFix: Fix }) {
  const [{ finding: id }, go] = usePlace();
  const close = () => go({ finding: "" });
  // The drawer has no trigger of its own to give the keyboard back to.
  const shown = useRef("");
  if (id) shown.current = id;
  const link = () => document.querySelector<HTMLElement>(`[data-finding="${CSS.escape(shown.current)}"] a`);
  // A window that opens over the drawer would close with it.
  const toFix = useRef("");
  const fix: Fix = (dagId) => {
    toFix.current = dagId;
    close();
  };
  function closed() {
    if (toFix.current) onFix(toFix.current);
    toFix.current = "";
  }
  return (
    <Drawer.Root
      finalFocusEl={link}
      lazyMount
      onExitComplete={closed}
      onOpenChange={close}
      open={Boolean(id)}
      size="lg"
      unmountOnExit
    >
      <Portal>
        <Drawer.Backdrop />
        <Drawer.Positioner>
          <Drawer.Content>
            <Drawer.CloseTrigger asChild>
              <CloseButton colorPalette="gray" size="sm" />
            </Drawer.CloseTrigger>
            {id && <Contents id={id} key={id} onFix={fix} />}
          </Drawer.Content>
        </Drawer.Positioner>
      </Portal>
    </Drawer.Root>
  );
}

function Contents({ id, onFix }: { id: string; onFix: Fix }) {
  const isId = /^[0-9a-f]{16}$/.test(id);
  const answer = useGet<Explained>(isId ? `weave/page/findings/${id}` : null);
  return (
    <>
      <Drawer.Header gap={3} pb={2} pe={14}>
        {answer.data && <AnswerBadge finding={answer.data} />}
        <Drawer.Title>{answer.data ? heading(answer.data) : "Finding"}</Drawer.Title>
      </Drawer.Header>
      <Drawer.Body pb={6}>
        {isId ? (
          <Loaded answer={answer} what="this finding">
            {(finding) => <Explanation finding={finding} onFix={onFix} />}
          </Loaded>
        ) : (
          <Notice status="error">This link does not hold a finding's id. It may have been cut short.</Notice>
        )}
      </Drawer.Body>
    </>
  );
}

function Explanation({ finding, onFix }: { finding: Explained; onFix: Fix }) {
  const { about, snooze } = finding;
  const told = useGet<Story>("weave/explain", { id: finding.id }, { revalidateOnFocus: false });
  const accepted = finding.open ? null : told.data?.accepted;
  return (
    <Stack gap={4} overflowWrap="anywhere">
      {!finding.open && (
        <Notice status="info">
          {accepted
            ? `Accepted by ${accepted.by} on ${moment(accepted.at)}: ${accepted.reason}`
            : "This finding has cleared, or a later one has taken its place. This is what Weave said at the time."}
        </Notice>
      )}
      <Text whiteSpace="pre-wrap">{finding.message}</Text>
      {snooze && (
        <Notice status="info">
          Snoozed by {snooze.by} until {moment(snooze.until)}: {snooze.reason}
        </Notice>
      )}
      <Actions finding={finding} isAccepted={Boolean(accepted)} onFix={onFix} />
      <Guard instead={<Notice status="warning">Weave could not draw this finding's evidence.</Notice>}>
        <Drawing finding={finding} />
      </Guard>
      <Loaded answer={told} what="what lies behind it">
        {(story) => <StoryOf finding={finding} story={story} />}
      </Loaded>
      <Section title="Evidence">
        <Facts finding={finding} />
      </Section>
      {about && (
        <>
          <Section title="What this rule checks">
            <Prose text={about.checks} />
          </Section>
          <Section title="What it does not check">
            <Prose text={about.leaves_out} />
          </Section>
        </>
      )}
    </Stack>
  );
}

function Actions({ finding, isAccepted, onFix }: { finding: Explained; isAccepted: boolean; onFix: Fix }) {
  const { fault, run } = useAction();
  const ids = [finding.id];
  const link = address(useHref(pagePath({ finding: finding.id })));
  const toFix = finding.open && dagToFix(finding);
  const small = { size: "xs", variant: "outline" } as const;
  return (
    <>
      <Flex gap={2} wrap="wrap">
        {toFix && (
          <Button onClick={() => onFix(toFix)} size="xs">
            Fix
          </Button>
        )}
        <Button {...small} onClick={() => run(() => post(finding.read ? "weave/unread" : "weave/read", { ids }))}>
          {finding.read ? "Mark Unread" : "Mark Read"}
        </Button>
        {finding.may_accept && finding.open && <AcceptButton id={finding.id} />}
        {finding.may_accept && isAccepted && (
          <Button {...small} onClick={() => run(() => post("weave/unaccept", { ids }))}>
            Undo Acceptance
          </Button>
        )}
        {finding.may_snooze && finding.open && <SnoozeButton ids={ids} />}
        {finding.may_snooze && finding.snooze && (
          <Button {...small} onClick={() => run(() => post("weave/unsnooze", { ids }))}>
            End Snooze
          </Button>
        )}
        <CopyButton label="Copy Link" value={link} />
      </Flex>
      {fault && <Notice status="error">{fault}</Notice>}
    </>
  );
}
