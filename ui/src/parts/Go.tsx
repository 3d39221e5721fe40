import { Link, type LinkProps } from "@chakra-ui/react";
import { Link as RouterLink } from "react-router-dom";

/** A link that stays within Airflow's page. */
export function Go({ to, children, ...style }: LinkProps & { to: string }) {
  return (
    <Link asChild color="fg.info" display="inline" overflowWrap="anywhere" whiteSpace="normal" {...style}>
      <RouterLink to={to}>{children}</RouterLink>
    </Link>
  );
}
