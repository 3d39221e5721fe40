import { Box, Button, CloseButton, Drawer, Flex, Heading, Portal, Stack, Text } from "@chakra-ui/react";
import { type ReactNode, useRef } from "react";
import { useHref } from "react-router-dom";
import { address, post, useGet } from "../api";
import type { Explained } from "../documents";
import { AnswerBadge } from "../parts/badges";
import { CopyButton } from "../parts/CopyButton";
import { Guard } from "../parts/Guard";
import { Loaded } from "../parts/Loaded";
import { Notice } from "../parts/Notice";
import { Prose } from "../parts/Prose";
import { useAction } from "../parts/useAction";
import { pagePath, usePlace } from "../places";
import { dagToFix, type Fix } from "../sync/fix";
import { moment } from "../wording";
import { Drawing } from "./Drawing";
import { Facts } from "./Facts";
import { SnoozeButton } from "./SnoozeButton";

/** Open while the address names a finding. */
export function FindingDrawer({ onFix }: { onFix: Fix }) {
  const [{ finding: id }, go] = usePlace();
  const close = () => go({ finding: "" });
  // The drawer has no trigger of its own to give the keyboard back to.
  const shown = useRef("");
  if (id) shown.current = id;
  const link = () => document.querySelector<HTMLElement>(`tr[data-finding="${CSS.escape(shown.current)}"] a`);
  const fix: Fix = (dagId) => {
    close();
    onFix(dagId);
  };
  return (
    <Drawer.Root finalFocusEl={link} lazyMount onOpenChange={close} open={Boolean(id)} size="lg" unmountOnExit>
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
        <Drawer.Title>{answer.data?.title ?? "Finding"}</Drawer.Title>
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
  return (
    <Stack gap={4} overflowWrap="anywhere">
      {!finding.open && (
        <Notice status="info">This finding is no longer open. This is what Weave said at the time.</Notice>
      )}
      <Text whiteSpace="pre-wrap">{finding.message}</Text>
      {snooze && (
        <Notice status="info">
          Snoozed by {snooze.by} until {moment(snooze.until)}: {snooze.reason}
        </Notice>
      )}
      <Actions finding={finding} onFix={onFix} />
      <Guard instead={<Notice status="warning">Weave could not draw this finding's evidence.</Notice>}>
        <Drawing finding={finding} />
      </Guard>
      {about && finding.answer === "problem" && (
        <Section title="What to do">
          <Prose text={about.advice} />
        </Section>
      )}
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

function Actions({ finding, onFix }: { finding: Explained; onFix: Fix }) {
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

function Section({ title, children }: { title: string; children: ReactNode }) {
  return (
    <Box as="section">
      <Heading as="h3" mb={1} size="sm">
        {title}
      </Heading>
      {children}
    </Box>
  );
}
