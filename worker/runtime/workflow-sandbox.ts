// Runs once in the sandbox of Coppice's own workflow bundle, before its globals are frozen.

// The SDK keeps a source-mapped stack for every promise, which is most of a workflow's time and memory.
Error.stackTraceLimit = 0;
