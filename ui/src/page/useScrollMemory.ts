import { useEffect, useRef } from "react";
import { useLocation, useNavigationType } from "react-router-dom";
import { changed } from "../places";

const PATIENCE_MS = 5000;
const places = new Map<string, number>();

/** Airflow scrolls a box of its own and not the window, so the browser does not bring Back to the same place. */
export function useScrollMemory() {
  const root = useRef<HTMLDivElement>(null);
  const { pathname, search } = useLocation();
  const key = pathname + changed(search, { finding: "" });
  const arrival = useRef(useNavigationType() === "POP" ? places.get(key) : undefined);
  useEffect(() => {
    function remember({ target }: Event) {
      if (!arrival.current && target instanceof Element && target.contains(root.current)) {
        places.set(key, target.scrollTop);
      }
    }
    document.addEventListener("scroll", remember, true);
    return () => document.removeEventListener("scroll", remember, true);
  }, [key]);
  useEffect(() => {
    const until = performance.now() + PATIENCE_MS;
    // The list may still be on its way.
    let frame = requestAnimationFrame(function restore(now) {
      const top = arrival.current ?? 0;
      let box = root.current?.parentElement;
      while (box && !(box.scrollHeight - box.clientHeight >= top - 1 && scrolls(box))) box = box.parentElement;
      if (top && box) box.scrollTop = top;
      if (top && !box && now < until) frame = requestAnimationFrame(restore);
      else arrival.current = undefined;
    });
    return () => cancelAnimationFrame(frame);
  }, []);
  return root;
}

const scrolls = (box: Element) => ["auto", "scroll"].includes(getComputedStyle(box).overflowY);
