// Numbers and statuses as the pages write them.
import { el, menu } from "./dom.js";

// Each status has its own sign, so that none is told by its colour alone.
const SIGNS = { optimal: "★", found: "✓", already: "=", fragile: "!", not_found: "✗", infeasible: "∅", timeout: "…" };

export const whole = (value) => value.toLocaleString("en", { maximumFractionDigits: 0 });
export const percent = (share, digits = 0) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);

export function amount(value) {
  if (value == null) return "–";
  return (Math.abs(value) >= 1000 ? whole(value) : String(Number(value.toPrecision(3)))).replace(/^-/, "−");
}

export const signed = (value) => (value > 0 ? "+" : "") + amount(value);

export function badge(status, count = 1) {
  const sign = el("span", { "aria-hidden": "true" }, `${SIGNS[status] ?? "?"} `);
  return el("span", { class: "status", "data-status": status }, sign, count > 1 && `${count} `, status);
}

export function statusMenu(counts) {
  const options = Object.entries(counts).map(([status, count]) => [status, `${status} (${whole(count)})`]);
  return menu({ name: "status", test: "status" }, [["", "any"], ...options]);
}
