import { useEffect, useReducer } from "react";
import { ago, moment } from "../wording";

export function Age({ time }: { time: string }) {
  const [, redraw] = useReducer((ticks: number) => ticks + 1, 0);
  useEffect(() => {
    const timer = setInterval(redraw, 60_000);
    return () => clearInterval(timer);
  }, []);
  return (
    <time dateTime={time} title={moment(time)}>
      {ago(time)}
    </time>
  );
}
