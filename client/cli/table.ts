import cliTruncate from "cli-truncate";
import stringWidth from "string-width";
import { oneLine } from "./output.js";

/** Aligns cells that are already on one line. A column is as wide as its widest cell, or its limit. */
export function align(rows: readonly string[][], limits: readonly number[] = []): string[] {
  const widths: number[] = [];
  const measured = rows.map((row) =>
    row.map((whole, column) => {
      const limit = limits[column];
      const cell = limit ? cliTruncate(whole, limit) : whole;
      const width = stringWidth(cell);
      widths[column] = Math.max(widths[column] ?? 0, width);
      return { cell, width };
    }),
  );
  return measured.map((row) =>
    row
      .map(({ cell, width }, column) => cell + " ".repeat((widths[column] ?? 0) - width))
      .join("  ")
      .trimEnd(),
  );
}

export function table(headings: string[], rows: readonly string[][]): string[] {
  return align([headings, ...rows.map((row) => row.map(oneLine))]);
}
