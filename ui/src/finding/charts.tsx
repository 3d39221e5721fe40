import { Box, Flex, HStack, Table, Text } from "@chakra-ui/react";
import type { ReactNode } from "react";
import type { Finding } from "../documents";
import { figure, moment } from "../wording";

const colour = (token: string) => `var(--chakra-colors-${token})`;
const [EARLIER, LATEST, USUAL] = [colour("brand-solid"), colour("fg-error"), colour("brand-muted")];

type Point = { at: string; value: number };

const PLAIN = { what: "Value", written: figure, most: Infinity };
const TIME = { ...PLAIN, what: "Task time", written: (seconds: number) => `${figure(seconds)} s` };
const SHARE = { written: (share: number) => `${figure(share * 100)}%`, most: 1 };
const UNITS: Record<string, typeof PLAIN> = {
  "runs.slow": TIME,
  "runs.slow_task": TIME,
  "runs.slowing": TIME,
  "data.rows": { ...PLAIN, what: "Rows" },
  "data.empty_values": { ...SHARE, what: "Empty values" },
  "data.spread": { ...PLAIN, what: "Size of the values against the usual", written: (times) => `${figure(times)}×` },
  "data.duplicates": { ...PLAIN, what: "Rows that repeat a key" },
  "data.categories": { ...SHARE, what: "Rows with that value" },
  "data.stale": { ...PLAIN, what: "New data" },
  "data.orphans": { ...PLAIN, what: "Rows with no match" },
};

export function History({ finding: { rule, evidence } }: { finding: Finding }) {
  const points = evidence.history as Point[];
  const { what, written, most } = "bytes" in evidence ? { ...PLAIN, what: "Bytes" } : (UNITS[rule] ?? PLAIN);
  const [low = 0, high = 0] = (evidence.usual as number[]).map((edge) => Math.min(edge, most));
  const values = points.map(({ value }) => value);
  const { x, y, ticks } = scales(points.length, [...values, low, high]);
  const last = points.length - 1;
  return (
    <>
      <Legend title={`${what}, run by run`}>
        <Key fill={USUAL}>
          Usual: {written(low)} to {written(high)}
        </Key>
        <Key fill={LATEST}>Last run: {written(values[last] ?? 0)}</Key>
      </Legend>
      <Plot label={`${what}, oldest first: ${values.map(written).join("; ")}`} ticks={ticks} written={written} y={y}>
        <rect
          fill={USUAL}
          height={Math.max(y(low) - y(high), 2)}
          opacity={0.7}
          width={WIDTH - LEFT}
          x={LEFT}
          y={y(high)}
        />
        <Line latest={LATEST} points={points} written={written} x={x} y={y} />
      </Plot>
    </>
  );
}

export function Rows({ points }: { points: Point[] }) {
  const values = points.map(({ value }) => value);
  const { x, y, ticks } = scales(points.length, values);
  return (
    <Plot label={`Rows, oldest first: ${values.map(figure).join("; ")}`} ticks={ticks} written={figure} y={y}>
      <Line latest={EARLIER} points={points} written={figure} x={x} y={y} />
    </Plot>
  );
}

type LineProps = Pick<PlotProps, "y" | "written"> & { points: Point[]; x: (i: number) => number; latest: string };

function Line({ points, x, y, written, latest }: LineProps) {
  const last = points.length - 1;
  return (
    <>
      <polyline
        fill="none"
        points={points.map(({ value }, i) => `${x(i)},${y(value)}`).join(" ")}
        stroke={EARLIER}
        strokeWidth={1.5}
      />
      {points.map(({ at, value }, i) => (
        <g key={x(i)}>
          <circle cx={x(i)} cy={y(value)} fill={i === last ? latest : EARLIER} r={i === last ? 5 : 3}>
            <title>{`${moment(at)}: ${written(value)}`}</title>
          </circle>
          {(i === 0 || i === last) && (
            <text textAnchor={i ? "end" : "start"} x={i ? WIDTH : LEFT} y={HEIGHT - 2}>
              {moment(at)}
            </text>
          )}
        </g>
      ))}
    </>
  );
}

export function Spread({ finding: { evidence } }: { finding: Finding }) {
  const sides = [
    { name: "Before", values: evidence.before as number[], fill: EARLIER },
    { name: "After", values: evidence.after as number[], fill: LATEST },
  ];
  const size = (evidence.before as number[]).length;
  const shares = Array.from({ length: size }, (_, i) => `${figure((100 * (i + 1)) / (size + 1))}%`);
  const { x, y, ticks } = scales(
    size,
    sides.flatMap(({ values }) => values),
  );
  const odd = <T,>(row: T[]) => row.map((cell, i) => [shares[i], cell] as const).filter((_, i) => i % 2 === 0);
  return (
    <>
      <Legend title="The value that each share of the rows is under">
        {sides.map(({ name, fill }) => (
          <Key fill={fill} key={name}>
            {name}
          </Key>
        ))}
      </Legend>
      <Plot label="Deciles before and after the run" ticks={ticks} written={figure} y={y}>
        {sides.map(({ name, values, fill }) => (
          <g fill={fill} key={name}>
            <polyline
              fill="none"
              points={values.map((value, i) => `${x(i)},${y(value)}`).join(" ")}
              stroke={fill}
              strokeWidth={1.5}
            />
            {values.map((value, i) => (
              <circle cx={x(i)} cy={y(value)} key={shares[i]} r={3} />
            ))}
          </g>
        ))}
        {shares.map((share, i) => (
          <text key={share} textAnchor="middle" x={x(i)} y={HEIGHT - 2}>
            {share}
          </text>
        ))}
      </Plot>
      <Table.Root css={{ "& :is(td, th)": { fontSize: "xs", py: 1, textAlign: "end" }, "& tr": { bg: "transparent" } }}>
        <Table.Header>
          <Table.Row>
            <Table.Cell />
            {odd(shares).map(([share]) => (
              <Table.ColumnHeader key={share}>{share}</Table.ColumnHeader>
            ))}
          </Table.Row>
        </Table.Header>
        <Table.Body>
          {sides.map(({ name, values }) => (
            <Table.Row key={name}>
              <Table.ColumnHeader scope="row">{name}</Table.ColumnHeader>
              {odd(values).map(([share, value]) => (
                <Table.Cell key={share}>{figure(value)}</Table.Cell>
              ))}
            </Table.Row>
          ))}
        </Table.Body>
      </Table.Root>
    </>
  );
}

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM, INSET] = [600, 170, 72, 10, 146, 16];

// In the units of the drawing, which shrinks with the window.
const LABELS = { base: "21px", sm: "15px", md: "11px" };

/** The axis takes in zero, so that a small change looks small. */
function scales(points: number, values: number[]) {
  const [least, most] = [Math.min(0, ...values), Math.max(0, ...values)];
  const rough = (most - least || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 2.5, 5].find((times) => times * power >= rough) ?? 10);
  const [first, last] = [Math.floor(least / step), Math.max(Math.ceil(most / step), least < 0 ? 0 : 1)];
  return {
    ticks: Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step),
    x: (i: number) => LEFT + INSET + (i * (WIDTH - LEFT - 2 * INSET)) / Math.max(points - 1, 1),
    y: (value: number) => BOTTOM - ((value / step - first) / (last - first)) * (BOTTOM - TOP),
  };
}

type PlotProps = {
  label: string;
  ticks: number[];
  y: (value: number) => number;
  written: (value: number) => string;
  children: ReactNode;
};

function Plot({ label, ticks, y, written, children }: PlotProps) {
  const short = (tick: number) =>
    Math.abs(tick) < 1e7 ? written(tick) : tick.toLocaleString("en", { notation: "compact" });
  return (
    <Box asChild css={{ "& text": { fill: "fg.muted", fontSize: LABELS } }} overflow="visible">
      <svg aria-label={label} role="img" viewBox={`0 0 ${WIDTH} ${HEIGHT}`}>
        {ticks.map((tick) => (
          <g key={tick}>
            <line stroke={colour("border")} x1={LEFT} x2={WIDTH} y1={y(tick)} y2={y(tick)} />
            <text textAnchor="end" x={LEFT - 8} y={y(tick) + 4}>
              {short(tick)}
            </text>
          </g>
        ))}
        {children}
      </svg>
    </Box>
  );
}

function Legend({ title, children }: { title: string; children: ReactNode }) {
  return (
    <Flex as="figcaption" columnGap={4} fontSize="xs" wrap="wrap">
      <Text fontWeight="bold" me="auto">
        {title}
      </Text>
      {children}
    </Flex>
  );
}

function Key({ fill, children }: { fill: string; children: ReactNode }) {
  return (
    <HStack color="fg.muted" gap={1.5}>
      <Box bg={fill} borderRadius="xs" boxSize={2.5} />
      <span>{children}</span>
    </HStack>
  );
}
