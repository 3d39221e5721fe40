/** For a table: in a narrow window each row's cells wrap, and the one with `data-wide` takes a line of its own. */
export const WRAPPING_ROWS = {
  mdDown: {
    display: "block",
    minWidth: 0,
    whiteSpace: "normal",
    "& thead": { display: "none" },
    "& tbody": { display: "block" },
    "& tbody tr": { alignItems: "baseline", borderBottomWidth: 1, display: "flex", flexWrap: "wrap", py: 1 },
    "& td": { borderBottomWidth: 0, display: "block", maxWidth: "100%", py: 0.5 },
    "& td[data-wide]": { width: "100%" },
  },
} as const;
