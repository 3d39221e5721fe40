import { Button, Input, InputGroup, NativeSelect } from "@chakra-ui/react";
import { useEffect, useRef, useState } from "react";
import { FiSearch } from "react-icons/fi";
import { Tick } from "../parts/Tick";
import { FILTERS, usePlace } from "../places";

export const NO_FILTERS = Object.fromEntries([...FILTERS, "page"].map((key) => [key, ""]));

export function Search({ label }: { label: string }) {
  const [{ search = "" }, go] = usePlace();
  // What has been typed and is not yet in the address.
  const [draft, setDraft] = useState<string>();
  const timer = useRef(0);
  useEffect(() => () => clearTimeout(timer.current), []);
  useEffect(() => {
    if (draft === search) setDraft(undefined);
  }, [draft, search]);
  function type(text: string) {
    setDraft(text);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => go({ search: text, page: "" }, { replace: true }), 300);
  }
  return (
    <InputGroup flex="1 1 12rem" startElement={<FiSearch aria-hidden />}>
      <Input
        aria-label={label}
        colorPalette="brand"
        maxLength={1000}
        onChange={(event) => type(event.target.value)}
        placeholder={label}
        size="sm"
        type="search"
        value={draft ?? search}
      />
    </InputGroup>
  );
}

type ChoiceProps = {
  name: (typeof FILTERS)[number];
  label: string;
  all: string;
  options: string[];
  said?: (option: string) => string;
};

// A browser takes long to lay out thousands, so a longer list is filled in when someone reaches for it.
const MOST_AT_ONCE = 200;

export function Choice({ name, label, all, options, said = String }: ChoiceProps) {
  const [place, go] = usePlace();
  const chosen = place[name] ?? "";
  const [isReached, setReached] = useState(false);
  const filled = isReached || options.length <= MOST_AT_ONCE ? options : [];
  // A shared link may name something that this reader's list lacks.
  const listed = chosen && !filled.includes(chosen) ? [chosen, ...filled] : filled;
  return (
    <NativeSelect.Root colorPalette="brand" size="sm" width="8.5rem">
      <NativeSelect.Field
        aria-label={label}
        borderColor={chosen ? "brand.solid" : undefined}
        onChange={(event) => go({ [name]: event.target.value, page: "" })}
        onFocus={() => setReached(true)}
        onPointerDown={() => setReached(true)}
        textOverflow="ellipsis"
        value={chosen}
      >
        <option value="">{all}</option>
        {listed.map((option) => (
          <option key={option} value={option}>
            {said(option)}
          </option>
        ))}
      </NativeSelect.Field>
      <NativeSelect.Indicator />
    </NativeSelect.Root>
  );
}

/** The DAGs whose owner is the user. */
export function Mine() {
  const [{ mine }, go] = usePlace();
  return (
    <Tick checked={Boolean(mine)} label="Mine" labelled onChange={(on) => go({ mine: on ? "1" : "", page: "" })} />
  );
}

export function useIsFiltered(): boolean {
  const [place] = usePlace();
  return FILTERS.some((key) => place[key]);
}

export function ClearFilters() {
  const [, go] = usePlace();
  return (
    <Button disabled={!useIsFiltered()} onClick={() => go(NO_FILTERS)} px={2} variant="ghost">
      Clear Filters
    </Button>
  );
}
