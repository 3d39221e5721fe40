export const figure = (value: number) =>
  value.toLocaleString("en", Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 });

export const count = (number: number, noun: string, plural = `${noun}s`) =>
  `${figure(number)} ${number === 1 ? noun : plural}`;

export const dependencies = (number: number) => count(number, "dependency", "dependencies");

/** A rule's title says what is wrong, so it heads only a problem. */
export const heading = ({ answer, title }: { answer: string; title: string }) =>
  answer === "problem" ? title : `Not checked for “${title}”`;

export const capitalised = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/** In UTC, like the times in Weave's sentences. */
export const moment = (time: string) => `${new Date(time).toISOString().slice(0, 16).replace("T", " ")} UTC`;

const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
] as const;

export function ago(time: string): string {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  const unit = UNITS.find(([, length]) => seconds >= length);
  return unit ? `${count(Math.floor(seconds / unit[1]), unit[0])} ago` : "just now";
}
