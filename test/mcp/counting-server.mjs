// A stdio server that logs each call, and that stays on after its input closes or a SIGTERM.
import { appendFileSync, existsSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";

const server = new McpServer({ name: "counting", version: "1" });
server.registerTool("pid", {}, () => ({ content: [{ type: "text", text: String(process.pid) }] }));
if (!existsSync("crashes")) {
  server.registerTool("crash", {}, () => {
    appendFileSync("crashes", "x");
    process.exit(1);
  });
}
process.on("SIGTERM", () => {});
setInterval(() => {}, 1000);
await server.connect(new StdioServerTransport());
