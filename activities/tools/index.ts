import type { Tool } from "../../core/tool.js";
import { readFileTool } from "./read-file.js";
import { searchTools } from "./search-tools.js";
import type { ToolSettings } from "./settings.js";
import { shellTools } from "./shell-tools.js";
import { webFetchTool } from "./web-fetch.js";
import { writeTools } from "./write-tools.js";

export { projectInstructions } from "./read-file.js";
export { listFiles } from "./search-tools.js";
export type { ToolSettings } from "./settings.js";

export function workspaceTools(settings: ToolSettings): Tool[] {
  return [
    readFileTool(settings),
    ...searchTools(settings),
    ...shellTools(settings),
    ...writeTools(settings),
    webFetchTool(settings),
  ];
}
