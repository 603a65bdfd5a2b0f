#!/usr/bin/env node
import module from "node:module";
import { join } from "node:path";
import { cacheDir } from "../../infra/local/cache-dir.js";

// Compiling is much of a short command's time. Node can keep the result from version 22 on.
const { enableCompileCache } = module as { enableCompileCache?(folder: string): unknown };
if (process.env.HOME) enableCompileCache?.(join(cacheDir(process.env), "compiled"));

await import("./program.js");
