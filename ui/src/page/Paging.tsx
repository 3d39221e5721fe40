import { HStack, IconButton, Text } from "@chakra-ui/react";
import { useEffect } from "react";
import { FiChevronLeft, FiChevronRight } from "react-icons/fi";
import { usePlace } from "../places";
import { figure } from "../wording";

const PAGE_SIZE = 25;

export function usePage() {
  const [place] = usePlace();
  const page = /^[1-9]\d{0,5}$/.test(place.page ?? "") ? Number(place.page) : 1;
  return { page, slice: { offset: (page - 1) * PAGE_SIZE, limit: PAGE_SIZE } };
}

/** `stale` while `total` still belongs to the filters before. */
export function Paging({ total, stale }: { total: number; stale: boolean }) {
  const [, go] = usePlace();
  const { page, slice } = usePage();
  const last = Math.max(1, Math.ceil(total / PAGE_SIZE));
  useEffect(() => {
    if (page > last && !stale) go({ page: String(last) }, { replace: true });
  }, [page, last, stale, go]);
  if (total === 0 || page > last) return null;
  const turn = (to: number) => () => go({ page: to > 1 ? String(to) : "" });
  return (
    <HStack aria-label="Pages" as="nav" gap={1} ms="auto">
      <Text color="fg.muted" me={1} role="status" whiteSpace="nowrap">
        {figure(slice.offset + 1)}–{figure(Math.min(slice.offset + PAGE_SIZE, total))} of {figure(total)}
      </Text>
      <IconButton aria-label="Previous page" disabled={page === 1} onClick={turn(page - 1)} size="xs" variant="ghost">
        <FiChevronLeft />
      </IconButton>
      <IconButton aria-label="Next page" disabled={page === last} onClick={turn(page + 1)} size="xs" variant="ghost">
        <FiChevronRight />
      </IconButton>
    </HStack>
  );
}
