/** The table's one definition. Every key is a string, and both indexes are sparse. */
export const TABLE = {
  partitionKey: "pk",
  sortKey: "sk",
  indexes: [
    /** Roots and batches by start time, so that `ls` never scans. */
    { name: "listed", partitionKey: "listed_in", sortKey: "listed_at" },
    /** Roots and batches that have not ended, for the sweep. */
    { name: "open", partitionKey: "open_in", sortKey: "listed_at" },
  ],
} as const;
