/** `npm run test:long` runs the largest scenarios at their full size. */
export const FULL_SIZE = Boolean(process.env.COPPICE_TEST_LONG);

/** A process that lives for seconds spends more on optimizing its code than it gains. */
export const SHORT_LIVED = ["--no-opt", "--min-semi-space-size=32"];
