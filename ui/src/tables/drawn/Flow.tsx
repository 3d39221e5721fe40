/** The entry of the second bundle. It may use nothing that holds state in the first. */

import { Box, Button, Span } from "@chakra-ui/react";
import { graphlib, layout } from "@dagrejs/dagre";
import { Controls, type Edge, Handle, MarkerType, type Node, type NodeProps, Position, ReactFlow } from "@xyflow/react";
import styles from "@xyflow/react/dist/style.css";
import { useMemo } from "react";
import { figure } from "../../wording";
import { type FlowProps, type GraphNode, KNOWN_BY } from "../documents";

const SIZE = { width: 210, height: 48 };
type Drawn = Node<GraphNode & { isChosen: boolean; choose: () => void }>;

const THEME = {
  "--xy-background-color": "transparent",
  "--xy-attribution-background-color": "transparent",
  "--xy-controls-button-background-color": "colors.bg",
  "--xy-controls-button-background-color-hover": "colors.bg.muted",
  "--xy-controls-button-border-color": "colors.border",
  "--xy-edge-label-background-color": "colors.bg",
  "--xy-edge-label-color": "colors.fg.muted",
};

export default function Flow({ graph, chosen, onChoose }: FlowProps) {
  const places = useMemo(() => {
    const laid = new graphlib.Graph().setGraph({ rankdir: "LR", nodesep: 14, ranksep: 90 });
    for (const { key } of graph.nodes) laid.setNode(key, { ...SIZE });
    for (const { source, target } of graph.edges) laid.setEdge(source, target, {});
    layout(laid);
    return laid;
  }, [graph]);
  const nodes: Drawn[] = graph.nodes.map((node) => ({
    ...SIZE,
    data: { ...node, isChosen: node.key === chosen, choose: () => onChoose(node) },
    id: node.key,
    position: { x: places.node(node.key).x, y: places.node(node.key).y },
    type: "table",
  }));
  const edges: Edge[] = graph.edges.map(({ source, target, how, task }) => ({
    ariaLabel: how === "catalogue" ? `Known from ${KNOWN_BY[how]}` : `By ${task}, known from ${KNOWN_BY[how]}`,
    id: JSON.stringify([source, target]),
    label: how === "sql" ? "SQL" : how,
    markerEnd: { type: MarkerType.ArrowClosed },
    source,
    target,
  }));
  return (
    <Box css={THEME} height="100%">
      <style>{styles}</style>
      <ReactFlow
        edges={edges}
        edgesFocusable={false}
        fitView
        fitViewOptions={{ maxZoom: 1 }}
        key={graph.nodes.map(({ key }) => key).join()}
        minZoom={0.3}
        nodes={nodes}
        nodesConnectable={false}
        nodesDraggable={false}
        nodesFocusable={false}
        nodeTypes={NODE_TYPES}
        preventScrolling={false}
      >
        <Controls showInteractive={false} />
      </ReactFlow>
    </Box>
  );
}

const NODE_TYPES = { table: TableNode };
const HIDDEN = { opacity: 0 };

function TableNode({ data: { name, column, state, is_view, more, isChosen, choose } }: NodeProps<Drawn>) {
  const notes = [column ? name : is_view && "view", state && "has a problem", more > 0 && `${figure(more)} more`];
  return (
    <>
      <Handle isConnectable={false} position={Position.Left} style={HIDDEN} type="target" />
      <Button
        aria-current={isChosen}
        aria-label={column ? `${name}.${column}` : name}
        bg={isChosen ? "brand.muted" : "bg"}
        borderColor={state ? "fg.error" : isChosen ? "brand.solid" : "border.emphasized"}
        boxSize="100%"
        flexDirection="column"
        gap={0}
        onClick={choose}
        px={2}
        title={column ? `${name}.${column}` : name}
        variant="outline"
      >
        <Span maxWidth="100%" truncate>
          {column ?? name}
        </Span>
        <Span color={state ? "fg.error" : "fg.muted"} fontSize="xs" fontWeight="normal" maxWidth="100%" truncate>
          {notes.filter(Boolean).join(" · ")}
        </Span>
      </Button>
      <Handle isConnectable={false} position={Position.Right} style={HIDDEN} type="source" />
    </>
  );
}
